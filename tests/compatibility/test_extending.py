"""The manual's examples of adding a job option and an output format work as it says."""

import json
from contextlib import contextmanager

import pytest

from omnispool import Client
from tests.support.media import tone, wav

pytestmark = pytest.mark.lengthy


@pytest.fixture
def cluster(cluster):
    """Has no scheduler, and no worker for the model `private`: each test starts its own."""
    with cluster.without(cluster.main_scheduler):
        yield cluster
        cluster.sql("DELETE FROM ingestions WHERE request->'job'->>'model' = 'private'")
        cluster.sql("DELETE FROM jobs WHERE model = 'private' AND finished_at IS NULL")


@contextmanager
def api_of(release, cluster):
    api, url = cluster.another_api()
    with cluster.running(release.runs(api)), Client(url, cluster.key) as client:
        client.url = url
        yield client


def worker_and_scheduler_of(release, cluster):
    return cluster.running(
        release.runs(cluster.worker("private")), release.runs(cluster.scheduler())
    )


@pytest.mark.slow
def test_a_new_option_and_format_reach_the_form_and_the_command(cluster, next_release, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(tone(1)))
    flags = ["--model=private", "--no-voice-detection", "--uppercase", "--format=lrc"]
    with (
        api_of(next_release, cluster) as client,
        worker_and_scheduler_of(next_release, cluster),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OMNISPOOL_URL", client.url)
        command = ["-m", "omnispool_cli"]
        printed = next_release.python(*command, "submit", tmp_path / "a.wav", *flags)
        next_release.python(*command, "ingest", tmp_path, "--output", tmp_path / "out", *flags)
        document = cluster.http_as(None, client.url).get("/openapi.json").json()
    assert printed == "[00:00.00]440 HZ\n"
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.wav.lrc"]
    assert "uppercase" in json.dumps(document["paths"]["/v1/jobs"]["post"]["requestBody"])
