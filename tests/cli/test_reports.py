"""What the command prints while it follows an ingestion."""

from omnispool.errors import Code, Refusal
from omnispool.store.ingestions.controls import pause_locked
from omnispool.store.ingestions.records import find
from omnispool_cli.reports import follow_ingestion
from tests.support.prefixes import Prefix


def test_the_reason_for_a_pause_is_printed_once(cluster, capsys, monkeypatch):
    client = cluster.client_of("follower")
    watch = Prefix(cluster).start(client, watch=True, output=None)
    with cluster.database.transaction() as connection:
        because = Refusal(Code.WRONG_STATUS, "Its key was revoked.")
        pause_locked(connection, find(connection, watch.id, lock=True), because)
    read, polls = client.ingestion, iter(range(3))

    def cancel_after_some_polls(ingestion_id):
        if next(polls, None) is None:
            client.cancel_ingestion(ingestion_id)
        return read(ingestion_id)

    monkeypatch.setattr(client, "ingestion", cancel_after_some_polls)
    follow_ingestion(client, watch)
    assert capsys.readouterr().err.count("Paused: Its key was revoked.") == 1
