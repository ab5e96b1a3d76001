"""Saying why files were skipped, in the API and the command."""

import json

import pytest

from tests.cli.test_commands import omnispool
from tests.support.prefixes import Prefix

ARCHIVES = {"a.zip": b"PK", "old/b.tar.gz": b"\x1f\x8b"}
UNPACK = "Archives are not opened. Unpack them first."


def test_a_dry_run_gives_each_cause_with_an_example(service):
    prefix = Prefix(service)
    prefix.put(ARCHIVES | {"a.wav": 300, "draft.wav": 300, "cover.jpg": b"x", "notes": b"x"})
    ingestion = prefix.run(dry_run=True, exclude=["draft*"])
    assert (ingestion.chosen.objects, ingestion.skipped_because) == (1, {"not_matched": 5})
    skips = {skip.example: skip for skip in ingestion.skips}
    assert (skips["a.zip"].count, skips["a.zip"].message) == (2, UNPACK)
    assert "draft*" in skips["draft.wav"].message
    assert "`prompt`" in skips["cover.jpg"].message
    assert "`include`" in skips["notes"].message


def test_a_manifest_says_which_pattern_its_rows_missed(service):
    prefix = Prefix(service)
    prefix.put({"list.txt": f"{prefix.source}a.mp3\n".encode()})
    ingestion = prefix.run(manifest=f"{prefix.source}list.txt", include=["*.wav"], dry_run=True)
    (skip,) = ingestion.skips
    assert ingestion.took_nothing
    assert (skip.message, skip.example) == ("Their names are not like *.wav.", f"{prefix.key}a.mp3")


@pytest.mark.lengthy
def test_the_command_fails_for_a_prefix_of_archives_and_counts_a_dry_run(service):
    prefix = Prefix(service)
    prefix.put(ARCHIVES)
    said = omnispool("ingest", prefix.source, status=1).stderr
    assert f"Skipped 2 files (such as a.zip): {UNPACK}" in said
    assert "every file in it was skipped" in said
    prefix.put({"a.wav": 300})
    assert omnispool("ingest", prefix.source, "--dry-run").stdout.endswith("1 to do, 2 skipped\n")


@pytest.mark.lengthy
def test_the_command_fails_for_a_local_folder_of_archives(service, tmp_path):
    (tmp_path / "calls.zip").write_bytes(b"PK")
    (tmp_path / "gone.wav").symlink_to(tmp_path / "nowhere")
    said = omnispool("ingest", tmp_path, "--no-wait", status=1).stderr
    assert f"Skipped 1 file (calls.zip): {UNPACK}" in said
    assert "Skipped 1 file (gone.wav): They are links" in said
    counted = json.loads(omnispool("ingest", tmp_path, "--dry-run", "--json", status=1).stdout)
    assert counted["skipped_because"] == {"not_matched": 2}
    assert counted["skips"][0]["message"] == UNPACK
