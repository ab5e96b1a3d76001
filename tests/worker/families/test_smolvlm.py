"""Real weights, so these check what the answers say."""

import io

import openai
import pytest
from PIL import Image

from benchmarks.videos import encoded
from omnispool.models.catalogue import load_catalogue
from omnispool_cli.acceptance import run_cases
from omnispool_worker.engine.weights import fetch_weights
from tests.support.batches import CHATS, bodies_of, data_url, ended, line, start_batch
from tests.support.hosting import hosting
from tests.support.media import SHARED, Muxer, colour, image, needs_recordings, tone, wav
from tests.support.pictures import saved

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def smolvlm(cluster, tmp_path_factory):
    with hosting(
        cluster, "smolvlm2-256m", tmp_path_factory.mktemp("smol"), miniature=False
    ) as hosted:
        yield hosted


@needs_recordings
@pytest.mark.parametrize(
    ("video", "word"), [("flower.webm", "flower"), ("car-detection.mp4", "car")]
)
@pytest.mark.slow
def test_real_videos_are_described(smolvlm, video, word):
    outcome = smolvlm.ask(
        (SHARED / "video" / video).read_bytes(), prompt="What is in this video?", max_tokens=40
    )
    assert word in outcome.result.text.lower()
    assert "sound_not_heard" in outcome.warnings


@pytest.mark.slow
def test_a_long_video_gives_timed_segments_and_one_answer_in_the_schema(smolvlm):
    muxer = Muxer("mp4")
    muxer.video(
        "libx264",
        [(n, colour(220, 0, 0) if n < 32 else colour(0, 0, 220)) for n in range(44)],
        rate=1,
    )
    schema = {
        "type": "object",
        "properties": {"colour": {"enum": ["red", "green", "blue"]}},
        "required": ["colour"],
        "additionalProperties": False,
    }
    result = smolvlm.ask(
        muxer.finish(), prompt="What colour is the screen?", json_schema=schema, max_tokens=30
    ).result
    first, second = result.segments
    assert (first.start, first.end, second.start, second.end) == (0, 32, 32, 44)
    assert ("red" in first.text.lower(), "blue" in second.text.lower()) == (True, True)
    assert result.parsed["colour"] in ("red", "blue")


def picture(name):
    Image.new("RGB", (64, 64), name).save(file := io.BytesIO(), "png")
    return {"type": "image_url", "image_url": {"url": data_url(file.getvalue(), "image/png")}}


def test_the_openai_package_runs_a_batch_of_chats_with_pictures(smolvlm):
    client = openai.OpenAI(base_url=f"{smolvlm.cluster.url}/v1", api_key=smolvlm.cluster.key)
    question = {"type": "text", "text": "What colour is this picture?"}
    earlier = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello!"}]
    chats = {
        "red": [{"role": "user", "content": [picture("red"), question]}],
        "blue": [*earlier, {"role": "user", "content": [picture("blue"), question]}],
    }
    options = {"model": smolvlm.model, "max_tokens": 16, "top_p": 0.9, "frequency_penalty": 0.1}
    lines = [line(name, CHATS, messages=chats[name], **options) for name in chats]
    batch = ended(client, start_batch(client, CHATS, lines), 400)
    bodies = bodies_of(client, batch)
    for name in chats:
        assert name in bodies[name]["choices"][0]["message"]["content"].lower()

    (request,) = smolvlm.outcome(
        next(smolvlm.cluster.client.jobs(ingestion=batch.ingestion))
    ).requests
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(fetch_weights(load_catalogue()[smolvlm.model])[0])
    turns = [
        {"role": turn["role"], "content": [{"type": "text", "text": turn["content"]}]}
        for turn in earlier
    ]
    turns.append({"role": "user", "content": [{"type": "image"}, question]})
    by_its_template = processor.apply_chat_template(turns, add_generation_prompt=True)
    assert processor.tokenizer.decode(request.prompt["prompt_token_ids"]) == by_its_template


def test_a_scan_gives_the_pages_that_fit_and_a_warning_of_the_rest(smolvlm):
    outcome = smolvlm.ask(saved("TIFF", *(colour(20 * page, 0, 0) for page in range(10))))
    assert [page.getpixel((0, 0))[0] // 20 for page in outcome.media("image")] == list(range(8))
    assert "picture_not_seen" in outcome.warnings


def test_audio_alone_is_refused(smolvlm):
    assert smolvlm.ask(wav(tone(1))).job.error.code == "unsupported_input"


@pytest.mark.slow
def test_it_passes_the_check_that_users_run(smolvlm):
    outcomes = list(run_cases(smolvlm.cluster.client, smolvlm.model))
    assert len(outcomes) == 12
    assert [outcome for outcome in outcomes if not outcome[1]] == []


def test_the_openai_package_streams_and_gets_choices_with_probabilities(smolvlm, cluster):
    theirs = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=cluster.new_key("streams")[0])
    red, question = data_url(image(colour(220, 0, 0)), "image/png"), "Describe this picture."
    content = [{"type": "input_image", "image_url": red}, {"type": "input_text", "text": question}]
    request = {"model": smolvlm.model, "input": [{"role": "user", "content": content}]}
    with theirs.responses.stream(**request, max_output_tokens=16) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
    assert len(deltas) > 2
    assert "red" in "".join(deltas).lower()

    messages = [{"role": "user", "content": "Say something in Japanese."}]
    options = {"n": 2, "seed": 1, "logprobs": True, "top_logprobs": 3, "max_tokens": 10}
    with theirs.chat.completions.stream(
        model=smolvlm.model, messages=messages, **options
    ) as stream:
        stream.until_done()
        one, other = stream.current_completion_snapshot.choices
    assert one.message.content != other.message.content
    for choice in (one, other):
        tokens = choice.logprobs.content
        spelt = bytes(byte for token in tokens for byte in token.bytes).decode(errors="ignore")
        assert spelt.strip() == choice.message.content.replace("\ufffd", "").strip()
        assert all(len(each.top_logprobs) == 3 for each in tokens)
        assert all(each.logprob <= each.top_logprobs[0].logprob <= 0 for each in tokens)


def test_each_shot_gets_a_caption_of_its_own(smolvlm, service):
    video = encoded(
        [colour(*rgb, 320, 180) for rgb in ((220, 0, 0), (0, 0, 220)) for _ in range(9)], 10
    )
    question = {"name": "colour", "prompt": "Name the colour in one word.", "max_tokens": 8}
    questions = [question | {"per": "shot", "model": smolvlm.model}]
    job = service.client.submit(service.put("asked/two shots.mp4", video), questions=questions)
    first, second = service.client.wait(job.id, 400).result.answers["colour"].parts
    assert ("red" in first.text.lower(), "blue" in second.text.lower()) == (True, True)
