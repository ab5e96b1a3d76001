"""Shots and the text on screen, with the real reader of text and scripted engines."""

import csv
import io
import json
import uuid

import pyarrow.parquet as pq
import pytest
import webvtt
from PIL import Image

from benchmarks.videos import encoded, lecture, slide
from omnispool.errors import OmnispoolError
from omnispool.storage.uris import S3Uri, pictures_prefix
from tests.support.cluster import eventually
from tests.support.media import image, tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

SIZE = (640, 360)
SLIDES = [
    "Growing tomatoes\nThey ripen in the greenhouse",
    "Payment details\nCard 4111 1111 1111 1111",
    "Questions <b>& answers\nThank you for coming today",
]


@pytest.fixture(scope="module")
def talk():
    pictures = [slide(text, SIZE) for text in SLIDES for _ in range(20)]
    return encoded(pictures, 10, tone(6))


@pytest.fixture(scope="module")
def seeing(service):
    with service.running(service.worker("scripted-eyes", "tests.support.scripted_eyes")):
        yield service


def run(cluster, data, client=None, **fields):
    client, uri = client or cluster.client, cluster.put(f"videos/{uuid.uuid4()}", data)
    return client.wait(client.submit(uri, **script(say="Welcome all.") | fields).id, 120)


def assert_only_keyframes_stay(cluster, job):
    kept = {S3Uri.parse(shot.keyframe).key for shot in job.result.shots if shot.keyframe}
    eventually(lambda: set(cluster.own_keys(pictures_prefix(job.id))) == kept, 20)


def test_slides_are_read_found_listed_as_chapters_and_erased(service, talk):
    client, other = (service.client_of(f"owner-{uuid.uuid4()}") for _ in range(2))
    job = run(service, talk, client, screen_text=True, language="en")
    assert job.result.text == "Welcome all."
    shots = [(shot.start, shot.end, shot.text) for shot in job.result.shots]
    assert shots == [(0, 2, SLIDES[0]), (2, 4, SLIDES[1]), (4, 6, SLIDES[2])]
    assert Image.open(io.BytesIO(client.keyframe(job.id, 2))).size == SIZE
    for reader, index in ((client, 3), (other, 0)):
        with pytest.raises(OmnispoolError) as refused:
            reader.keyframe(job.id, index)
        assert refused.value.code == "not_found"

    hits = {word: list(client.search(word)) for word in ("question", "welcome")}
    assert [(hit.kind, hit.shot, hit.start) for hit in hits["question"]] == [("screen", 2, 4)]
    assert [(hit.kind, hit.shot) for hit in hits["welcome"]] == [("speech", 0)]
    assert list(other.search("question")) == []

    chapters = webvtt.from_string(client.result(job.id, "chapters.vtt"))
    assert [(each.start, each.raw_text) for each in chapters][1:] == [
        ("00:00:02.000", "Payment details"),
        ("00:00:04.000", "Questions &lt;b&gt;&amp; answers"),
    ]
    client.delete(job.id)
    assert service.own_keys(pictures_prefix(job.id)) == []


def test_redaction_hides_text_on_screen_and_keeps_no_picture_of_it(seeing, talk):
    question = {"name": "seen", "prompt": "What?", "per": "shot", "model": "scripted-eyes"}
    job = run(seeing, talk, redact=["number"], language="en", questions=[question])
    assert "4111" not in job.model_dump_json()
    assert job.result.shots[1].text == "Payment details\nCard [NUMBER]"
    assert [bool(shot.keyframe) for shot in job.result.shots] == [True, False, True]
    answer = job.result.answers["seen"]
    assert [bool(part.text) for part in answer.parts] == [True, False, True]
    assert [(each.code, each.start) for each in answer.warnings] == [("picture_not_seen", 2)]
    assert job.id not in [hit.job for hit in seeing.client.search("4111")]
    assert seeing.http.get(f"/v1/jobs/{job.id}/shots/1").status_code == 404
    assert_only_keyframes_stay(seeing, job)


def test_letters_that_cannot_be_read_are_warned_of_and_cannot_slip_past_redaction(service, talk):
    result = run(service, talk, shots=True, redact=["number"], language="ru").result
    assert "picture_not_seen" in [warning.code for warning in result.warnings]
    assert [shot.keyframe for shot in result.shots] == [None] * 3


def test_a_job_that_cannot_be_redacted_keeps_no_picture(service, talk):
    uri = service.put(f"videos/{uuid.uuid4()}", talk)
    job = service.client.submit(uri, **script(), shots=True, redact=["number"])
    assert service.client.wait(job.id, 120).error.code == "cannot_redact"
    eventually(lambda: service.own_keys(pictures_prefix(job.id)) == [], 20)


def test_a_silent_video_and_a_picture_succeed_and_sound_alone_has_no_shots(service):
    picture = slide("Die Ernte im Garten\nWir pflanzen im Herbst viele neue Sorten", SIZE)
    for data, kind in ((encoded([picture] * 20, 10), "video"), (image(picture), "image")):
        options = {"redact": ["number"], "redact_audio": True, "speakers": True}
        result = run(service, data, screen_text=True, **options).result
        assert (result.inputs[0].kind, result.text, result.language) == (kind, "", "de")
        assert [shot.text.splitlines()[0] for shot in result.shots] == ["Die Ernte im Garten"]
    assert run(service, wav(tone(1)), screen_text=True).result.shots == []


def test_each_shot_or_interval_is_answered_from_its_frames_and_words(seeing, talk):
    questions = [
        {"name": name, "prompt": "Describe it.", "per": per, "model": "scripted-eyes"}
        for name, per in (("shots", "shot"), ("intervals", 4))
    ]
    questions[1]["json_schema"] = {"type": "object"}
    job = run(seeing, talk, questions=questions)
    assert job.result.warnings == []
    by_shot = [json.loads(part.text) for part in job.result.answers["shots"].parts]
    assert ["Welcome all." in each["prompt"] for each in by_shot] == [False, True, False]
    inks = [set(each["inks"]) for each in by_shot]
    assert [len(each) for each in inks] == [1, 1, 1] and len(set.union(*inks)) == 3
    first, last = job.result.answers["intervals"].parts
    assert [first.start, first.end, last.end] == [0, 4, 6]
    assert (len(first.parsed["inks"]), set(first.parsed["inks"])) == (4, inks[0] | inks[1])
    assert "stills" not in job.model_dump_json()
    assert_only_keyframes_stay(seeing, job)


def test_a_question_about_the_whole_video_has_shots_too(seeing, talk):
    fields = {"model": "scripted-eyes", "prompt": "What?", "screen_text": True, "start": 2.5}
    job = run(seeing, talk, **fields)
    assert [(each.start, each.end) for each in job.result.shots] == [(2.5, 4), (4, 6)]
    hits = [
        hit.kind
        for word in ("payment", "inks")
        for hit in seeing.client.search(word)
        if hit.job == job.id
    ]
    assert hits == ["screen"]


def test_a_question_about_the_transcript_gets_the_text_on_screen(with_text_model, talk):
    question = {"name": "echo", "prompt": doing(), "model": "scripted-text"}
    job = run(with_text_model, talk, screen_text=True, questions=[question])
    assert "[0:02] On screen: Payment details / Card" in job.result.answers["echo"].text


@pytest.mark.parametrize("sound", [None, tone(24)], ids=["silent", "with sound"])
def test_a_split_job_has_one_timeline(cluster, sound):
    video = lecture(8, 3, (480, 270), sound=sound)
    with cluster.running(cluster.worker("splitting", split="always", stretch_seconds=10)):
        job = run(cluster, video.data, model="splitting", shots=True)
    assert "split" in [event.type for event in cluster.client.events(job.id)]
    assert [shot.start for shot in job.result.shots] == pytest.approx(video.starts, abs=0.15)
    assert job.result.shots[-1].end == 24
    assert_only_keyframes_stay(cluster, job)


def test_an_ingestion_has_a_row_for_each_shot_and_a_rerun_its_own_keyframes(seeing, talk):
    prefix, client = Prefix(seeing), seeing.client
    prefix.put({"a.mp4": talk, "b.png": image(slide(SLIDES[0], SIZE)), "c.mp4": b"broken"})
    question = {"name": "seen", "prompt": "What?", "per": "shot", "model": "scripted-eyes"}
    job = script(say="Welcome all.") | {"screen_text": True, "questions": [question]}
    ingestion = prefix.run(job=job, formats=["chapters.vtt"])
    assert "Payment details" in prefix.written("a.mp4.chapters.vtt")

    def exported(kind):
        query = {"format": kind, "rows": "shots"}
        return seeing.http.get(f"/v1/ingestions/{ingestion.id}/results", params=query).content

    for rows in (
        [json.loads(line) for line in exported("jsonl").splitlines()],
        list(csv.DictReader(io.StringIO(exported("csv").decode("utf-8-sig")))),
        pq.read_table(io.BytesIO(exported("parquet"))).to_pylist(),
    ):
        assert [row["text"] or None for row in rows] == [*SLIDES, SLIDES[0], None]
        assert (rows[1]["said"], rows[4]["status"]) == ("Welcome all.", "failed")
        assert "inks" in (rows[1].get("answers.seen") or rows[1]["answers"]["seen"])

    again = prefix.run(job=job | {"metadata": {"run": 2}}, output=f"{prefix.output}2/")
    copies = [client.get(each.id) for each in client.jobs(ingestion=again.id, status="succeeded")]
    assert [each.result.usage.engine_requests for each in copies] == [0, 0]
    for copy in copies:
        assert all(copy.id in shot.keyframe for shot in copy.result.shots)
        assert client.keyframe(copy.id, 0).startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"prompt": "What?", "per": "shot"}, "needs a model that sees"),
        ({"prompt": "What?", "per": 5, "model": "scripted-text"}, "no questions about pictures"),
        ({"preset": "summary", "per": "shot"}, "about the whole recording"),
        ({"prompt": "What?", "per": 0}, "per"),
    ],
)
def test_a_question_that_cannot_be_asked_for_each_part_is_refused(cluster, question, cause):
    with pytest.raises(OmnispoolError, match=cause):
        cluster.client.submit("s3://media/a.mp4", questions=[{"name": "q", **question}])
