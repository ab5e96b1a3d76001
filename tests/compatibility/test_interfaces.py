"""Programs that were written against the first release keep working."""

import json
import os
import subprocess
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.compatibility.openapi_breaks import breaks
from tests.compatibility.releases import Release
from tests.support.cluster import ROOT
from tests.support.docs import examples
from tests.support.media import encode, speech

pytestmark = pytest.mark.lengthy

# Each of these has its upgrade step in the changelog.
REMOVED = {
    "omnispool.errors.PassingFault",
    "omnispool.schemas.ingestions.ResultFormat",
    "omnispool.schemas.results.ResultFormat",
}
WIDENED_IN_REPLIES = {
    ("formats", "items", "enum"),
    ("tasks", "items", "enum"),
    ("default_for", "items", "enum"),
    ("properties", "task", "enum"),
}


def interfaces_of(release):
    return json.loads(release.python(Path(__file__).with_name("describe_interfaces.py")))


@pytest.fixture(scope="module")
def released(first_release):
    return interfaces_of(first_release)


@pytest.fixture(scope="module")
def today():
    return interfaces_of(Release(ROOT))


def test_the_openapi_document_only_grows(released, today):
    found = breaks(released["openapi"], today["openapi"])
    assert [place for place in found if place[-3:] not in WIDENED_IN_REPLIES] == []


@pytest.mark.parametrize(
    ("interface", "example"),
    [
        ("command line", "omnispool ingest --no-voice-detection"),
        ("command line", "omnispool result --format vtt"),
        ("python", "omnispool.errors.Refusal"),
        ("settings", "lease_seconds"),
        ("codes", "no_speech"),
    ],
)
def test_the_other_interfaces_only_grow(released, today, interface, example):
    assert example in released[interface]
    assert set(released[interface]) - set(today[interface]) <= REMOVED


JOB_REQUEST = ["paths", "/v1/jobs", "post", "requestBody", "content", "application/json", "schema"]
JOB = ["components", "schemas", "Job"]
SPOILED = {
    "a route is gone": (["paths"], "/v1/models", None),
    "an option is gone": ([*JOB_REQUEST, "properties"], "hint", None),
    "an option is required": (JOB_REQUEST, "required", ["inputs", "hint"]),
    "a limit is lower": ([*JOB_REQUEST, "properties", "inputs"], "maxItems", 2),
    "a parameter is gone": (["paths", "/v1/jobs", "get"], "parameters", []),
    "a field has another type": ([*JOB, "properties", "run"], "type", "string"),
    "a status is new": ([*JOB, "properties", "status"], "enum", ["queued", "paused"]),
}


@pytest.mark.parametrize("change", SPOILED)
def test_the_comparison_notices_a_break(released, change):
    path, key, value = SPOILED[change]
    spoiled = deepcopy(released["openapi"])
    parent = reduce(getitem, path, spoiled)
    del parent[key]
    if value is not None:
        parent[key] = value
    assert breaks(released["openapi"], spoiled) != []


def test_the_released_examples_and_command_work_against_todays_api(
    first_release, service, tmp_path
):
    recording = encode("mp3", "libmp3lame", speech())
    (tmp_path / "talk.mp3").write_bytes(recording)
    service.put("calls/a.mp3", recording)
    where = first_release.python("-c", "import omnispool; print(omnispool.__file__)")
    assert where.startswith(str(first_release.root))

    own_client, openai_client = examples(first_release.root / "docs/clients.md", "python")
    for code in (own_client, openai_client):
        assert " Hz" in first_release.python("-c", code, cwd=tmp_path)
    (curl,) = examples(first_release.root / "docs/api.md", "sh")
    assert b" Hz" in subprocess.check_output(["sh", "-ec", curl], cwd=tmp_path, env=os.environ)
    command = ["-m", "omnispool_cli", "submit", "talk.mp3", "--format=srt"]
    assert " Hz" in first_release.python(*command, cwd=tmp_path)
