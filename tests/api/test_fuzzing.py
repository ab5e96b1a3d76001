import subprocess
import sys
from pathlib import Path

import pytest

from omnispool.ids import new_api_secret
from omnispool.store.keys import create_key
from omnispool.store.migrate import migrate
from tests.support.databases import new_database, separate_url

pytestmark = pytest.mark.lengthy


def fuzz(url, key, folder, *selection):
    # Long polls would only wait out their time.
    (folder / "schemathesis.toml").write_text('[parameters]\n"query.wait" = 0\n')
    outcome = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"),
            *("--header", f"Authorization: Bearer {key}", "--checks", "not_a_server_error"),
            *("--phases", "examples,coverage,fuzzing", "--max-examples", "25", "--seed", "1"),
            *("--request-timeout", "70", "--generation-database", "none", *selection),
        ],
        capture_output=True,
        text=True,
        cwd=folder,
    )
    assert outcome.returncode == 0, outcome.stdout[-6000:]


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(cluster, tmp_path):
    key = cluster.new_key("fuzzer", requests_per_minute=0, max_backlog=0)[0]
    api, url = cluster.another_api(models="unhosted", allowed_networks="")
    # No URL that the fuzzer makes up may ever be called: its jobs have no worker, and the
    # scheduler, which sends webhooks, is away until they are erased.
    with cluster.without(cluster.main_scheduler), cluster.running(api):
        try:
            # The stream of a job that no worker takes has no end.
            never_end = (
                "--exclude-tag",
                "OpenAI",
                "--exclude-operation-id",
                "stream_job",
                "--exclude-tag",
                "keys",
            )
            fuzz(url, key, tmp_path, *never_end)
        finally:
            unfinished = "SELECT key, multipart_id FROM direct_uploads WHERE owner = 'fuzzer'"
            for upload in cluster.sql(unfinished):
                cluster.objects.abort_multipart(*upload)
            for table in ("webhook_deliveries", "ingestions", "jobs", "direct_uploads"):
                cluster.sql(f"DELETE FROM {table} WHERE owner = 'fuzzer'")


@pytest.mark.slow
def test_schemathesis_finds_none_in_the_routes_that_wait_for_a_worker(with_text_model, tmp_path):
    cluster = with_text_model
    # A chat may name URLs, but no model of this API takes media with a question, so none is called.
    api, url = cluster.another_api(models="scripted,scripted-text")
    with cluster.running(api):
        fuzz(url, cluster.key, tmp_path, "--include-tag", "OpenAI")


@pytest.mark.slow
def test_schemathesis_finds_none_in_the_routes_for_admins(cluster, tmp_path):
    # The fuzzer would revoke the keys that it finds listed, so it has a database of its own.
    with new_database(cluster) as database:
        migrate(database)
        create_key(database, key := new_api_secret(), "fuzzer", admin=True, requests_per_minute=0)
        api, url = cluster.another_api(database_url=separate_url(cluster))
        with cluster.running(api):
            fuzz(url, key, tmp_path, "--include-tag", "keys")
