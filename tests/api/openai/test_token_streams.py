"""An answer's tokens on their way to a client, also when the answer is made again."""

import openai
import pytest

from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy


@pytest.fixture
def stream(with_text_model, theirs):
    def stream(options=None, **steps):
        messages = [{"role": "user", "content": doing(**steps).replace("<", "\\u003c")}]
        create = theirs.chat.completions.create
        return create(model="scripted-text", messages=messages, stream=True, **options or {})

    return stream


def read(chunks, until=None):
    text = ""
    for chunk in chunks:
        text += chunk.choices[0].delta.content or ""
        if text == until:
            break
    return text


def job_of(chunks):
    return chunks.response.headers["x-request-id"]


def test_text_comes_while_the_answer_is_being_made_and_leaves_nothing(cluster, stream, tmp_path):
    chunks = stream(begin=" Well, ", wait_for=str(tmp_path / "go"), say=" Well, yes. ")
    assert read(chunks, until="Well,") == "Well,"
    (tmp_path / "go").touch()
    assert read(chunks) == " yes."
    assert not cluster.sql("SELECT FROM answer_drafts WHERE job_id = :id", id=job_of(chunks))


def test_each_choice_gets_its_own_text_and_each_probability_once(stream):
    options = {"n": 2, "seed": 3, "logprobs": True}
    texts, tokens = ["", ""], ["", ""]
    for chunk in stream(options, begin="Seed", say="Seed <seed>"):
        (choice,) = chunk.choices
        texts[choice.index] += choice.delta.content or ""
        tokens[choice.index] += (
            "".join(t.token for t in choice.logprobs.content) if choice.logprobs else ""
        )
    assert texts == tokens == ["Seed 3", "Seed 4"]


def test_thinking_is_not_streamed(stream):
    assert read(stream(begin="<think>Hm.</think>Yes", say="<think>Hm.</think>Yes.")) == "Yes."


@pytest.mark.parametrize(("say", "rest"), [("Well, yes.", " yes."), ("No.", None)])
def test_another_attempt_goes_on_only_if_it_begins_alike(stream, theirs, tmp_path, say, rest):
    gate = str(tmp_path / "go")
    chunks = stream(begin="Well,", wait_for=f"{gate}-fail", fail_until=gate, say=say)
    assert read(chunks, until="Well,") == "Well,"
    (tmp_path / "go-fail").touch()
    eventually(lambda: "requeued" in [event.type for event in theirs.ours.events(job_of(chunks))])
    (tmp_path / "go").touch()
    if rest:
        assert read(chunks) == rest
    else:
        with pytest.raises(openai.APIError, match="made again"):
            read(chunks)
    assert theirs.ours.wait(job_of(chunks)).result.text == say


def test_a_chat_keeps_a_loop_that_it_has_sent_and_warns(stream):
    *_, last = chunks = list(stream(begin="la la", loop="la la la", say="Fine."))
    assert (read(chunks), last.warnings[0]["code"]) == ("la la la", "output_looped")


def test_a_jobs_stream_starts_over_after_a_loop(with_text_model, theirs):
    client, deltas = theirs.ours, []
    transcribed = client.wait(client.submit(wav(tone(1)), voice_detection=False).id)
    prompt = doing(begin="la la", loop="la la la", say="Fine.")
    job = client.submit(f"job://{transcribed.id}", prompt=prompt, model="scripted-text")
    assert list(client.stream(job.id, on_delta=deltas.append)) == []
    assert (deltas[0].first, deltas[0].text[0]) == (True, "l")
    assert (deltas[-1].first, deltas[-1].text) == (True, "Fine.")
    afterwards = []
    list(client.stream(job.id, on_delta=afterwards.append))
    assert afterwards == deltas[-1:]


@pytest.mark.parametrize("end", ["cancel", "delete"])
def test_streamed_tokens_count_though_the_job_never_succeeds(stream, theirs, tmp_path, end):
    chunks = stream(begin="Well,", wait_for=str(tmp_path / "never"))
    read(chunks, until="Well,")
    getattr(theirs.ours, end)(job_of(chunks))
    (row,) = theirs.ours.usage()
    assert (row.jobs, row.completion_tokens, row.prompt_tokens > 0) == (0, 5, True)
