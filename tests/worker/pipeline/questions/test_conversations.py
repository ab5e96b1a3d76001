"""Where a job's `messages` put its inputs in a prompt."""

import pytest

from omnispool.errors import Refusal
from omnispool.jobs.messages import check_messages
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import LoadedModel
from omnispool_worker.families.qwen2_audio import Qwen2Audio
from omnispool_worker.media.video.scenes import Scene
from omnispool_worker.pipeline.questions.conversations import conversation_about
from tests.support.media import tone
from tests.support.scripted_chat import Characters

FAMILY = Qwen2Audio(LoadedModel(None, Characters(), None, 8192, 4, "cpu"))
CLIPS = [Scene("audio", 0, seconds, audio=tone(seconds)) for seconds in (1, 2)]


def spec_of(*contents, **fields):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": content} for n, content in enumerate(contents)]
    inputs = [{"uri": "s3://media/a"}] * len(CLIPS)
    return JobSpec(task="ask", model="m", inputs=inputs, messages=messages, **fields)


def turns_of(spec):
    """Each clip is shown as its tokens, which tell the two apart."""
    prompt = conversation_about(FAMILY, spec, CLIPS, "\nAdded.", [])
    text = "".join(part if isinstance(part, str) else str(part.tokens) for part in prompt)
    text = text.replace("<|audio_bos|>", "(").replace("<|audio_eos|>", ")")
    return [turn.removesuffix("<|im_end|>\n") for turn in text.split("<|im_start|>")[1:]]


def test_each_input_is_where_its_message_places_it():
    spec = spec_of([{"text": "A:"}, {"input": 0}], "Heard.", [{"input": 1}, {"text": "Same?"}])
    assert turns_of(spec.model_copy(update={"system": "Be brief."})) == [
        "system\nBe brief.",
        "user\nA:Audio 1: (25)\n",
        "assistant\nHeard.",
        "user\nAudio 2: (50)\nSame?\nAdded.",
        "assistant\n",
    ]


def test_inputs_that_no_message_places_open_the_conversation():
    assert turns_of(spec_of("Listen.", "Heard.", "Same?"))[1:4] == [
        "user\nAudio 1: (25)\nAudio 2: (50)\nListen.",
        "assistant\nHeard.",
        "user\nSame?\nAdded.",
    ]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (spec_of([{"input": 1}, {"input": 0}]), "once and in order"),
        (spec_of([{"input": 0}]), "once and in order"),
        (spec_of([{"input": 0}], [{"input": 1}], "So?"), "only in a user's"),
        (spec_of([{}]), "neither or both"),
        (spec_of(), "must end with a user's"),
        (spec_of("Why?", prompt="Why?"), "place of `prompt`"),
    ],
)
def test_messages_that_could_not_be_given_as_meant_are_refused(spec, cause):
    with pytest.raises(Refusal, match=cause):
        check_messages(spec, len(CLIPS))
