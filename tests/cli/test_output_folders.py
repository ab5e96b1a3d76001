"""`omnispool ingest --output FOLDER` loses nothing of the user's."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from omnispool_cli.main import build_app
from tests.support.prefixes import Prefix
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy


class User:
    """Has two recordings, an output folder, and a state directory of their own."""

    def __init__(self, service, tmp_path):
        self.prefix, self.out, self.state = Prefix(service), tmp_path / "out", tmp_path / "state"
        self.prefix.put({"a.wav": 300, "sub/b.wav": 400})
        self.a, self.b = self.out / "a.wav.txt", self.out / "sub/b.wav.txt"

    def ingest(self, *flags, status=0, source=None, output=None):
        command = ["ingest", source or self.prefix.source, "--output", str(output or self.out)]
        command += ["--no-voice-detection", "--format=txt", *flags]
        variables = {"XDG_STATE_HOME": str(self.state)}
        outcome = CliRunner().invoke(build_app(), command, env=variables, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.stderr
        return outcome

    def lose_the_record(self):
        """Leaves the folder as a release that kept no record wrote it."""
        shutil.rmtree(self.state)


@pytest.fixture
def user(service, tmp_path):
    return User(service, tmp_path)


def asking(answer):
    question = {"name": "why", "prompt": doing(say=answer), "model": "scripted-text"}
    return f"--questions={json.dumps([question])}"


def test_a_file_that_was_there_stays_and_the_others_are_written(user):
    user.out.mkdir()
    user.a.write_text("mine")
    for _ in range(2):
        said = user.ingest(status=1).stderr
        assert all(part in said for part in (str(user.a), "(output_exists)", "--overwrite"))
        assert (user.a.read_text(), user.b.read_text()) == ("mine", "400 Hz\n")
    user.ingest("--overwrite")
    assert user.a.read_text() == "300 Hz\n"
    assert sorted(user.out.rglob("*")) == [user.a, user.b.parent, user.b]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_correction_is_kept_and_fails_only_a_new_result(user, has_record):
    user.ingest("--format=json")
    user.a.write_text("corrected")
    user.b.chmod(0o600)
    if not has_record:
        user.lose_the_record()
    assert f"Kept {user.a}" in user.ingest("--format=json").stderr

    user.prefix.put({"a.wav": 500, "sub/b.wav": 600})
    if not has_record:
        user.lose_the_record()
    assert user.ingest("--format=json", status=1).stderr.count("(output_exists)") == 1
    assert (user.a.read_text(), user.b.read_text()) == ("corrected", "600 Hz\n")
    assert json.loads((user.out / "a.wav.json").read_text())["text"] == "500 Hz"
    assert user.b.stat().st_mode & 0o777 == 0o600


def test_a_copy_of_the_folder_is_known_even_when_its_jobs_are_erased(service, user, tmp_path):
    first = json.loads(user.ingest("--json").stdout)["id"]
    user.a.write_text("corrected")
    copy = shutil.copytree(user.out, tmp_path / "copy", copy_function=shutil.copy)
    user.ingest(output=copy)

    for job in list(service.client.jobs(ingestion=first)):
        service.client.delete(job.id)
    assert "2 job(s) have been erased" in user.ingest(source=first).stderr
    user.prefix.put({"sub/b.wav": 600})
    user.ingest(output=copy)
    assert (copy / "a.wav.txt").read_text() == "corrected"
    assert (copy / "sub/b.wav.txt").read_text() == "600 Hz\n"
    recorded = b"".join(path.read_bytes() for path in user.state.rglob("*") if path.is_file())
    assert recorded
    assert not any(word in recorded for word in (b"00 Hz", b".wav", b"copy"))


def test_a_file_in_a_second_folder_is_not_taken_for_a_correction(user, tmp_path):
    user.ingest()
    (other := tmp_path / "other").mkdir()
    (other / "a.wav.txt").write_text("mine")
    assert "(output_exists)" in user.ingest(output=other, status=1).stderr


def test_links_are_not_followed_out_of_the_folder(user, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    user.out.mkdir()
    user.a.symlink_to(outside / "a")
    user.b.parent.symlink_to(outside)
    said = user.ingest(status=1).stderr
    assert ("(output_exists)" in said, "(output_failed)" in said) == (True, True)
    user.ingest("--overwrite", status=1)
    assert (user.a.is_symlink(), user.a.read_text()) == (False, "300 Hz\n")
    assert list(outside.iterdir()) == []


def test_an_output_that_cannot_be_written_leaves_no_draft_and_needs_no_record(user):
    user.state.write_text("not a directory")
    user.a.mkdir(parents=True)
    assert "Is a directory. (output_failed)" in user.ingest("--overwrite", status=1).stderr
    assert sorted(user.out.rglob("*")) == [user.a, user.b.parent, user.b]


@pytest.mark.parametrize("has_record", [True, False])
def test_the_table_of_answers_is_kept_in_the_same_way(with_text_model, user, has_record):
    table = user.out / "_answers.csv"

    def ask(answer, *flags, status=0):
        if not has_record:
            user.lose_the_record()
        return user.ingest(asking(answer), *flags, status=status).stderr

    user.ingest(asking("First"))
    ask("Second")
    assert "Second" in table.read_text()
    table.write_bytes(table.read_bytes().replace(b"Second", b"Mended"))
    assert f"Kept {table}" in ask("Second")
    assert "(output_exists)" in ask("Third", status=1)
    assert "Mended" in table.read_text()
    ask("Third", "--overwrite")
    assert "Third" in table.read_text()

    user.prefix.put({"list.csv": b"uri,redact\ns3://media/a.wav,name\n"})
    user.ingest(asking("Third"), source=f"{user.prefix.source}list.csv", status=1)
    assert "Third" in table.read_text()


def test_the_blank_row_of_an_erased_job_hides_no_failure(service, user):
    user.prefix.put({"z.wav": b"junk"})
    made = json.loads(user.ingest("--json", status=1).stdout)["id"]
    (job,) = service.client.jobs(uri=f"{user.prefix.source}a.wav")
    service.client.delete(job.id)
    blank = "UPDATE ingestion_items SET uri = '', name = '' WHERE job_id = :id"
    service.sql(blank, id=job.id)
    shutil.rmtree(user.out)
    said = user.ingest(source=made, status=1).stderr
    assert ("1 job(s) have been erased" in said, "(not_media)" in said) == (True, True)
    assert sorted(user.out.rglob("*")) == [user.b.parent, user.b]


def test_overwrite_is_passed_on_for_an_output_in_s3(service, user):
    for flags, expected in ((["--overwrite"], True), ([], False)):
        made = json.loads(user.ingest("--json", *flags, output=user.prefix.output).stdout)
        assert service.client.ingestion(made["id"]).overwrite is expected
