"""Local data sets through the command."""

import json

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from omnispool_cli.commands.job_options import read_json
from omnispool_cli.main import build_app
from tests.support.datasets import json_lines, parquet, sound


@pytest.fixture
def run(service, tmp_path):
    def run(*arguments, status=0):
        variables = {"XDG_STATE_HOME": str(tmp_path / "state")}
        outcome = CliRunner().invoke(
            build_app(), list(map(str, arguments)), env=variables, catch_exceptions=False
        )
        assert outcome.exit_code == status, outcome.stderr
        return outcome

    return run


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            sound(content)["bytes"] if isinstance(content, int) else content
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_of_questions_is_read_as_windows_saves_it(tmp_path, encoding):
    (path := tmp_path / "questions.json").write_text('[{"prompt": "Peña’s €?"}]', encoding)
    assert read_json("questions", str(path)) == [{"prompt": "Peña’s €?"}]


@pytest.mark.lengthy
def test_a_local_manifest_takes_along_only_the_recordings_that_it_names(service, run, tmp_path):
    paths = ["../audio/a.wav", str(tmp_path / "far/b.wav"), "../audio/secret.txt"]
    rows = json_lines(*({"audio_filepath": path} for path in paths))
    save(tmp_path, {"set/audio/a.wav": 300, "far/b.wav": 400, "set/lists/train.json": rows})
    save(tmp_path, {"set/audio/secret.txt": b"Mine", "set/audio/other.wav": 500})
    command = ["ingest", tmp_path / "set/lists/train.json", "--no-voice-detection", "--json"]
    ingestion = json.loads(
        run(*command, "--format=txt", "--output", tmp_path / "out", status=1).stdout
    )
    assert [each.text for each in service.client.outcomes(ingestion["id"])] == [
        "300 Hz",
        "400 Hz",
        None,
    ]
    assert (tmp_path / "out/audio/a.wav.txt").read_text() == "300 Hz\n"
    assert len(service.client.list_folder(ingestion["manifest"].split("/")[5])[1]) == 3


@pytest.mark.lengthy
def test_a_folder_of_shards_is_scored_saved_and_compared(run, tmp_path):
    rows = {"audio": [sound(300), sound(400), sound(500)], "said": ["300 Hz", "400 Hz", "500 Hz"]}
    save(tmp_path, {"set/data/train-0.parquet": parquet(rows), "set/README.md": b"Tones"})
    command = ["ingest", tmp_path / "set", "--no-voice-detection"]
    sample = run(*command, "--sample=1")
    assert "About 0.000833 hours of media in all" in sample.stderr
    command += ["--columns", "reference=said"]
    right = run(*command, "--output", tmp_path / "out")
    assert "Word errors 0.00%" in right.stdout
    assert pq.read_table(*(tmp_path / "out").iterdir())["text"].to_pylist() == rows["said"]
    wrong = run(*command, "--hint", '{"say": "400 Hz"}')
    ids = [outcome.stdout.split()[0] for outcome in (right, wrong)]
    comparison = json.loads(run("compare", *ids, "--json", "--rows=1").stdout)
    assert [each["scores"]["wer"] for each in comparison["ingestions"]] == [0, 2 / 6]
    assert [row["texts"] for row in comparison["differences"]] == [["300 Hz", "400 Hz"]]
    assert "Of the 3 rows that succeeded in both, 2 differ." in run("compare", *ids).stdout


@pytest.mark.lengthy
def test_common_voices_clips_are_found_in_their_folder(run, tmp_path):
    table = b"client_id\tpath\tsentence\nc\ta.wav\t300 Hz.\n"
    save(tmp_path, {"en/test.tsv": table, "en/clips/a.wav": 300})
    command = ["ingest", tmp_path / "en/test.tsv", "--no-voice-detection"]
    assert "Word errors 0.00%" in run(*command, "--columns=reference=sentence").stdout
