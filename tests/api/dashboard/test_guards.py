import re

import pytest

from omnispool.store.key_changes import revoke_key
from tests.support.media import tone, wav

pytestmark = pytest.mark.lengthy


def signed_in(cluster, key):
    http = cluster.http_as(None)
    reply = http.post("/dashboard/sign-in", data={"key": key})
    assert all(flag in reply.headers["set-cookie"] for flag in ("HttpOnly", "SameSite=lax"))
    assert key not in reply.headers["set-cookie"]
    return http, re.search(r'name="csrf" value="(\w+)"', http.get("/dashboard/try").text)[1]


def test_a_session_ends_with_its_key_or_a_sign_out(cluster):
    secret, key = cluster.new_key("visitor")
    (leaving, csrf), (staying, _) = signed_in(cluster, secret), signed_in(cluster, secret)
    assert "default-src 'none'" in staying.get("/dashboard/jobs").headers["content-security-policy"]
    assert staying.get("/v1/jobs").status_code == 401, "the cookie is not an API key"
    stolen = dict(leaving.cookies)
    leaving.post("/dashboard/sign-out", data={"csrf": csrf})
    leaving.cookies = stolen
    assert leaving.get("/dashboard/jobs").headers["location"] == "/dashboard/sign-in"
    revoke_key(cluster.database, key.id)
    assert staying.get("/dashboard/jobs").headers["location"] == "/dashboard/sign-in"
    assert cluster.http_as(None).post("/dashboard/sign-in", data={"key": secret}).status_code == 401


def test_another_site_can_neither_act_nor_sign_someone_in(cluster, submit):
    job, (http, _) = submit(model="unhosted"), signed_in(cluster, cluster.key)
    _, anothers = signed_in(cluster, cluster.key)
    for path in (
        f"jobs/{job.id}/cancel",
        "jobs",
        "failures/x/retry",
        f"jobs/{job.id}/erase",
        "ingestions",
        "ingestions/x/pause",
        "ingestions/x/causes/y/retry",
        "keys/new",
        "keys/x/revoke",
        "sign-out",
    ):
        for form in ({}, {"csrf": anothers}):
            assert http.post(f"/dashboard/{path}", data=form).status_code == 403
    assert cluster.client.get(job.id).status == "queued"
    for header in ({"Origin": "https://evil.test"}, {"Sec-Fetch-Site": "cross-site"}):
        assert (
            http.post("/dashboard/sign-in", data={"key": cluster.key}, headers=header).status_code
            == 403
        )


def test_a_plain_key_sees_only_its_own(service, submit):
    job = service.client.wait(submit().id, 60)
    http, csrf = signed_in(service, service.new_key("outsider")[0])
    for path in ("", "/result?format=txt", "/inputs/0"):
        assert http.get(f"/dashboard/jobs/{job.id}{path}").status_code == 404
    ingestion = f"ingestions/{service.client.ingest('s3://media/none/').id}"
    assert http.get(f"/dashboard/{ingestion}").status_code == 404
    for path, status in {
        **{f"jobs/{job.id}/{action}": 404 for action in ("retry", "cancel", "erase")},
        **{f"{ingestion}/{action}": 404 for action in ("retry", "causes/x/retry")},
        **{f"keys/{action}": 403 for action in ("new", "x/revoke")},
    }.items():
        assert http.post(f"/dashboard/{path}", data={"csrf": csrf}).status_code == status, path
    assert job.id not in http.get("/dashboard/jobs", headers={"X-Refresh": job.id}).text
    assert "No job matches" in http.get("/dashboard/jobs", params={"search": job.id}).text
    assert http.get("/dashboard").status_code == 303
    for path in ("workers", "keys", "keys/new", "usage"):
        assert http.get(f"/dashboard/{path}").status_code == 403


@pytest.mark.parametrize("path", ["//evil.test", "/../v1/jobs", "@evil.test", "/jobs\r\nA: b"])
def test_signing_in_leads_only_to_the_dashboard(cluster, path):
    reply = cluster.http_as(None).post(
        "/dashboard/sign-in", data={"key": cluster.key, "path": path}
    )
    assert reply.headers["location"] == "/dashboard"


def test_the_player_serves_ranges_of_media_and_nothing_else(service):
    http, _ = signed_in(service, service.key)
    content = wav(tone(1))
    good, bad = (
        service.client.wait(service.client.submit(service.put(key, data)).id, 60)
        for key, data in (("page.html", content), ("secret.txt", b"not media"))
    )
    reply = http.get(f"/dashboard/jobs/{good.id}/inputs/0", headers={"Range": "bytes=10-19"})
    assert (reply.status_code, reply.content) == (206, content[10:20])
    assert reply.headers["content-type"] == "application/octet-stream"
    assert http.get(f"/dashboard/jobs/{bad.id}/inputs/0").status_code == 404
