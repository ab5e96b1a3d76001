import asyncio
import socket
import threading
import time
from email.utils import formatdate

import pytest
from structlog.testing import capture_logs

from omnispool.store import outbox
from omnispool_scheduler.webhook_sender import MAX_DELAY_SECONDS, deliver
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy


@pytest.fixture
def failures(monkeypatch):
    """What each delivery that has ended would store in its event."""
    failures = []
    monkeypatch.setattr(outbox, "settle", lambda _db, _delivery, failure: failures.append(failure))
    return failures


@pytest.fixture
def attempt(cluster, monkeypatch):
    """Makes one attempt, and gives the pause before the next, or None after the last."""

    def attempt(url, **settings):
        pauses, secret = [], cluster.folder.load().webhook_secret
        monkeypatch.setattr(outbox, "postpone", lambda _db, _delivery, pause: pauses.append(pause))
        delivery = outbox.Delivery("msg_a", None, 1, "team", "", url, "{}", 1, secret)
        asyncio.run(deliver(cluster.database, cluster.settings_with(**settings), delivery))
        return pauses[0] if pauses else None

    return attempt


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (lambda: "120", 120),
        (lambda: formatdate(time.time() + 620, usegmt=True), 600),
        (lambda: "9" * 30, MAX_DELAY_SECONDS),
        (lambda: "0", 0.1),
        (lambda: "soon", 0.1),
        (lambda: "Mon, 01 Jan 99999999999 00:00:00 GMT", 0.1),
    ],
)
def test_the_next_attempt_waits_as_long_as_the_receiver_asks(attempt, header, seconds):
    with web_server(lambda _: (429, {"Retry-After": header()}, b"")) as receiver:
        assert seconds <= attempt(receiver.url) <= 1.3 * seconds


@pytest.mark.parametrize("status", [307, 308])
def test_redirects_are_followed_only_if_the_operator_says_so(attempt, status):
    with (
        web_server() as target,
        web_server(lambda _: (status, {"Location": target.url}, b"")) as old,
    ):
        assert attempt(old.url) is not None
        assert target.received == []
        assert attempt(old.url, webhook_follow_redirects=True) is None
        assert len(target.received) == 1


def test_a_redirect_to_a_refused_address_ends_the_delivery(attempt, failures):
    with (
        web_server(host="127.0.0.2") as forbidden,
        web_server(lambda _: (307, {"Location": forbidden.url}, b"")) as old,
    ):
        attempt(old.url, webhook_follow_redirects=True)
    assert ([failure.code for failure in failures], forbidden.received) == (
        ["address_not_allowed"],
        [],
    )


def test_a_receiver_that_echoes_the_path_gets_it_into_no_log_or_event(attempt, failures):
    def echo():
        with listener.accept()[0] as connection:
            connection.sendall(connection.recv(65_536))
            while connection.recv(65_536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener, capture_logs() as logs:
        threading.Thread(target=echo, daemon=True).start()
        attempt(f"http://127.0.0.1:{listener.getsockname()[1]}/hooks/hush", webhook_attempts=1)
    assert failures[0].message == "The request to 127.0.0.1 failed: illegal status line."
    assert [line["host"] for line in logs] == ["127.0.0.1"]
    assert "hush" not in str(logs)
