import pytest

from omnispool.errors import Refusal
from omnispool.storage.uris import check_s3_source
from omnispool.store.key_changes import revoke_key

PARKED = {"model": "unhosted", "inputs": [{"uri": "s3://media/a.wav"}]}
OPEN_ROUTES = {"/healthz", "/readyz"}


def routes(cluster):
    """From the API's own description, so that a new route is covered without a change here."""
    paths = cluster.http.get("/openapi.json").json()["paths"]
    found = [(method, path) for path in paths if path not in OPEN_ROUTES for method in paths[path]]
    assert len(found) >= 10
    return found


def test_every_route_refuses_a_missing_unknown_expired_or_revoked_key(cluster):
    expired, _ = cluster.new_key("late", admin=True, expires_at="2020-01-01T00:00:00Z")
    revoked, key = cluster.new_key("leaver", admin=True)
    assert cluster.http_as(revoked).get("/v1/jobs").status_code == 200
    revoke_key(cluster.database, key.id)
    for secret in (None, "osk_made_up", expired, revoked):
        http = cluster.http_as(secret)
        for method, path in routes(cluster):
            reply = http.request(method, path.replace("{id}", "x"))
            assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized"), path


def test_only_a_keys_digest_is_stored(cluster):
    secret, _ = cluster.new_key("careful")
    assert secret[4:] not in str(cluster.sql("SELECT * FROM api_keys"))


@pytest.mark.parametrize(
    ("uri", "allowed"),
    [
        ("s3://calls/2026/a.wav", True),
        ("s3://calls/2025/a.wav", False),
        ("s3://calls-private/2026/a.wav", False),
        ("s3://calls/2026/../2025/a.wav", False),
        ("s3://omnispool/inbox/a.wav", True),
        ("s3://omnispool/uploads/job_1/0", False),
        ("s3://omnispool//results/job_1/1/result.txt", False),
    ],
)
def test_sources_are_held_to_the_allowed_prefixes(cluster, uri, allowed):
    sources = {"allowed_sources": ["s3://calls/2026/", "s3://omnispool"]}
    settings = cluster.settings.model_copy(update=sources)
    if allowed:
        check_s3_source(uri, settings, "uri")
    else:
        with pytest.raises(Refusal):
            check_s3_source(uri, settings, "uri")


def test_the_rate_limit_is_per_key(cluster):
    http = cluster.http_as(cluster.new_key("hasty", requests_per_minute=3)[0])
    replies = [http.get("/v1/jobs") for _ in range(4)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert 1 <= int(replies[-1].headers["Retry-After"]) <= 20
    assert cluster.http_as(cluster.new_key("hasty")[0]).get("/v1/jobs").status_code == 200


def test_the_backlog_limit_frees_as_jobs_end(cluster):
    http = cluster.http_as(cluster.new_key("hoarder", max_backlog=2)[0])
    replies = [http.post("/v1/jobs", json=PARKED) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [202, 202, 429]
    assert replies[-1].json()["error"]["code"] == "backlog_full"
    assert "Retry-After" in replies[-1].headers
    http.post(f"{replies[0].headers['Location']}/cancel")
    assert http.post("/v1/jobs", json=PARKED).status_code == 202
