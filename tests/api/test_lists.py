"""What every list has in common: an admin's `owner`, unknown parameters, and the size of a page."""

import json
import re
import uuid
from datetime import date

import pytest

from omnispool import Client
from omnispool.store import usage
from omnispool.store.jobs import queries
from omnispool.store.paging import MAX_PAGE_BYTES
from tests.support.batches import CHATS
from tests.support.databases import insert_jobs, insert_rows

PARKED = {"model": "unhosted"}


def with_one_of_each(client):
    client.put_folder_file("same-name", "a.wav", b"sound")
    file = client.create_file(b"{}")
    batch = client.create_batch(file.id, CHATS)
    return {
        "jobs": client.submit(b"sound", **PARKED).id,
        "ingestions": client.ingest(client.list_folder("same-name")[0], dry_run=True).id,
        "files": file.id,
        "batches": batch.id,
        "uploads": client.upload(b"sound").id,
        "folders": "same-name",
    }


def test_every_list_and_erasure_honours_an_admins_owner(cluster):
    owner, secret = str(uuid.uuid4()), cluster.new_key(str(uuid.uuid4()), admin=True)[0]
    admin, http = Client(cluster.url, secret), cluster.http_as(secret)
    theirs, own = with_one_of_each(cluster.client_of(owner)), with_one_of_each(admin)

    def listed(kind):
        return http.get(f"/v1/{kind}", params={"owner": owner}).text

    for kind in ("jobs", "ingestions", "files", "batches"):
        assert (theirs[kind] in listed(kind), own[kind] in listed(kind)) == (True, False), kind
    assert [folder.name for folder in admin.folders(owner)] == ["same-name", "uploads"]
    for kind in theirs:
        if kind != "folders":
            wrong = http.delete(f"/v1/{kind}/{own[kind]}", params={"owner": owner})
            assert wrong.status_code == 404, kind
        assert http.delete(f"/v1/{kind}/{theirs[kind]}", params={"owner": owner}).is_success, kind
        assert theirs[kind] not in listed(kind)
    for query in ("owner=", "path="):
        assert http.delete(f"/v1/folders/same-name?{query}").status_code == 422
    assert list(admin.list_folder("same-name")[1]) == ["a.wav"]


def test_our_own_routes_refuse_an_unknown_parameter_by_name_and_openais_do_not(cluster):
    paths = cluster.http.get("/openapi.json").json()["paths"]
    for path in paths:
        is_ours = not re.match("/v1/(audio|chat|responses|files|batches|models)|/[^v]", path)
        for method in paths[path]:
            is_refused = is_ours or (method, path) == ("delete", "/v1/batches/{id}")
            reply = cluster.http.request(method, re.sub(r"{\w+}", "x", path), params={"ownr": "a"})
            assert ('"param":"ownr"' in reply.text) == is_refused, (method, path)
    assert cluster.http.post("/v1/files?owner=acme").json()["error"]["param"] == "owner"


def pages_of(http, path, **params):
    while True:
        reply = http.get(path, params=params)
        assert len(reply.content) < 1.25 * MAX_PAGE_BYTES
        yield (page := reply.json())["data"]
        if not page["has_more"]:
            return
        params["after"] = page["last_id"]


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", ["jobs", "ingestions", "keys"])
def test_a_page_of_large_things_ends_early_and_the_next_goes_on(cluster, kind):
    owner = str(uuid.uuid4())
    client, many = cluster.client_of(owner), [f"{number}{'x' * 990}" for number in range(200)]
    replacements = {f"{number}{'x' * 190}": "y" * 190 for number in range(1000)}
    folders = [f"s3://media/{name}" for name in many]
    make = {
        "jobs": lambda: client.submit(b"sound", replacements=replacements, **PARKED),
        "ingestions": lambda: client.ingest("s3://media/none/", include=many, exclude=many),
        "keys": lambda: cluster.client.create_key(owner, sources=folders, outputs=folders),
    }[kind]
    made = [make().id for _ in range(30)]
    pages = list(pages_of(cluster.http, f"/v1/{kind}", owner=owner, limit=1000))
    assert len(pages) == 3
    assert [each["id"] for page in pages for each in page][:30] == made[::-1]
    cluster.client.delete_owner(owner)


def test_usage_and_a_jobs_history_come_in_pages_too(empty):
    amounts = dict.fromkeys(usage.AMOUNTS, "1")
    insert_rows(
        empty, "usage_days", 25_000, day="current_date", owner="'o' || n", model="'m'", **amounts
    )
    first = usage.page_of_usage(empty, None, date.min, date.max, "")
    rest = usage.page_of_usage(empty, None, date.min, date.max, first.last_id)
    assert (first.has_more, rest.has_more) == (True, False)
    assert (
        len({row.owner for row in first.data + rest.data}) == len(first.data + rest.data) == 25_000
    )

    insert_jobs(empty, 1)
    error = {"error_code": "'timeout'", "error_message": "repeat('x', 4000)"}
    insert_rows(
        empty, "job_events", 2000, job_id="'job_1'", type="'failed'", run="n", attempt="1", **error
    )
    first = queries.list_events(empty, "job_1", None)
    rest = queries.list_events(empty, "job_1", None, int(first.last_id))
    assert (first.has_more, rest.has_more) == (True, False)
    assert len(json.dumps(first.model_dump(mode="json"))) < 1.25 * MAX_PAGE_BYTES
    assert [event.run for event in first.data + rest.data] == list(range(1, 2001))
