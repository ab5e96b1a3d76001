"""What is refused at submission."""

import pytest

from omnispool.errors import Refusal

ASKED = {"name": "a", "prompt": "Why?", "model": "scripted-text"}
NO_JOB = "job://job_" + "0" * 28


@pytest.mark.parametrize(
    ("fields", "param", "remedy"),
    [
        ({"questions": [ASKED | {"model": None}]}, "questions.0.model", "--model smollm2-360m"),
        ({"questions": [ASKED | {"model": "scripted"}]}, "questions.0.model", "No deployed model"),
        ({"questions": [ASKED, ASKED]}, "questions.1.name", "its own name"),
        ({"questions": [ASKED | {"preset": "summary"}]}, "questions.0.prompt", "either a `prompt`"),
        ({"questions": [ASKED | {"promt": "?"}]}, "questions.0.promt", "prompt"),
        (
            {"questions": [ASKED | {"json_schema": {"type": "text"}}]},
            "questions.0.json_schema",
            "Question 'a'",
        ),
        ({"model": "scripted-text", "prompt": "Why?"}, "model", "use `questions`"),
        ({"redact": ["age"]}, "redact.0", "'number'"),
        ({"redact_audio": True}, "redact_audio", "needs `redact`"),
        ({"redact": ["name"], "redact_audio": True, "words": False}, "words", "needs word times"),
        ({"redact": ["name"], "model": "scripted-chat", "prompt": "Why?"}, "redact", "ask"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_the_remedy(cluster, fields, param, remedy):
    with pytest.raises(Refusal) as refused:
        cluster.client.submit("s3://media/a.wav", **fields)
    assert (refused.value.param, remedy in refused.value.message) == (param, True), refused.value
    with pytest.raises(Refusal) as refused:
        cluster.client.ingest(source="s3://media/none/", job=fields)
    assert remedy in refused.value.message


def test_a_job_input_must_name_a_transcript_that_exists_and_have_a_prompt(cluster, submit):
    waiting, asking = submit(model="unhosted"), {"model": "scripted-text", "prompt": "Why?"}
    cluster.client.cancel(waiting.id)
    for uri, fields, reason in [
        (NO_JOB, asking, "has no job"),
        (NO_JOB, {}, "Give a `prompt`"),
        ("job://1", asking, "whole id"),
        (f"job://{waiting.id}", asking, "its status is cancelled"),
    ]:
        with pytest.raises(Refusal, match=reason):
            cluster.client.submit(uri, **fields)
