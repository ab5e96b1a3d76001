"""Which model gets a job."""

import re

import pytest

from omnispool.errors import Refusal
from omnispool.jobs.admission import admit
from omnispool.jobs.model_choice import models_to_move_to
from omnispool.models.catalogue import load_catalogue
from omnispool.openai.transcriptions import read_transcription
from omnispool.schemas.requests import JobOptions, JobSpec, StoredInput
from omnispool.settings import Settings

PARAKEET, WHISPER = "parakeet-v3", "whisper-base"
CATALOGUE = load_catalogue()
SET_WHISPER = f"Set `model` to a deployed one that can do this job: {WHISPER}. "


def admitted(deployed=(PARAKEET, WHISPER), **fields):
    inputs = [StoredInput(uri="s3://media/a.wav")]
    return admit(JobOptions(**fields), inputs, deployed, CATALOGUE, Settings.model_construct())


@pytest.mark.parametrize(
    ("fields", "model"),
    [
        ({}, PARAKEET),
        ({"language": "pt-BR", "words": True, "hint": "Ada"}, PARAKEET),
        ({"language": "auto", "languages": ["en,Dutch"]}, PARAKEET),
        ({"language": "Japanese"}, WHISPER),
        ({"languages": ["en,zh"]}, WHISPER),
        ({"task": "translate", "language": "de"}, WHISPER),
    ],
)
def test_a_job_goes_to_the_first_model_that_can_do_all_of_it(fields, model):
    spec = admitted(**fields)
    assert (spec.model, spec.model_was_named) == (model, False)


def test_a_model_that_detects_no_language_is_passed_over_for_languages():
    assert admitted(["glm-asr-nano", WHISPER], languages=["en", "de"]).model == WHISPER


def test_openais_name_for_the_default_names_no_model():
    options = read_transcription({"model": "whisper-1", "language": "ja"}, "transcribe").options
    spec = admitted(**dict(options))
    assert (spec.model, spec.model_was_named) == (WHISPER, False)


@pytest.mark.parametrize(
    ("fields", "param", "remedy"),
    [
        ({"model": PARAKEET, "language": "ja"}, "language", SET_WHISPER),
        ({"model": PARAKEET, "languages": ["en", "ja"]}, "languages", SET_WHISPER),
        ({"deployed": [PARAKEET], "language": "ja"}, "language", "No deployed model can"),
    ],
)
def test_a_language_that_the_model_lacks_is_refused_with_a_remedy(fields, param, remedy):
    with pytest.raises(Refusal, match=f"does not know Japanese. {remedy}") as caught:
        admitted(**fields)
    assert (caught.value.code, caught.value.param) == ("unknown_language", param)


SUMMARY = {"name": "summary", "preset": "summary"}
TEXT, PICTURES, TURBO = "smollm2-360m", "smolvlm2-256m", "whisper-large-v3-turbo"


@pytest.mark.parametrize(
    ("deployed", "fields", "suggested"),
    [
        ([PARAKEET, TURBO, WHISPER], {"model": PARAKEET, "task": "translate"}, [WHISPER]),
        ([PARAKEET, WHISPER, TURBO], {"model": PARAKEET, "language": "yue"}, [TURBO]),
        ([PARAKEET, WHISPER, TEXT], {"model": TEXT, "language": "ja"}, [WHISPER]),
        ([WHISPER, PICTURES, TEXT], {"model": WHISPER, "prompt": "?"}, [f"{PICTURES} (no sound)"]),
        ([WHISPER, TEXT], {"questions": [SUMMARY | {"model": WHISPER}]}, [TEXT]),
    ],
)
def test_a_refusal_suggests_just_the_deployed_models_that_can_do_the_job(
    deployed, fields, suggested
):
    with pytest.raises(Refusal) as caught:
        admitted(deployed, **fields)
    assert re.search(r"deployed one that can .*?: (.*?)\.( |$)", caught.value.message)[1] == (
        ", ".join(suggested)
    )
    assert not [name for name in CATALOGUE.keys() - deployed if f" {name}," in caught.value.message]


@pytest.mark.parametrize(
    ("fields", "could_start", "could_not"),
    [
        ({"task": "translate"}, WHISPER, TURBO),
        ({"model": PARAKEET, "task": "translate"}, WHISPER, TURBO),
        ({"model": PARAKEET, "language": "ja"}, WHISPER, "glm"),
        ({"language": "Cantonese"}, TURBO, WHISPER),
        ({"prompt": "Why?"}, "qwen2-audio-7b", WHISPER),
        ({"questions": [SUMMARY]}, TEXT, WHISPER),
    ],
)
def test_with_no_able_model_deployed_a_refusal_says_what_to_start(fields, could_start, could_not):
    with pytest.raises(Refusal, match="No deployed model can") as caught:
        admitted([PARAKEET], **fields)
    to_start = caught.value.message.partition("An operator could start")[2]
    assert could_start in to_start
    assert could_not not in to_start
    assert "Set `model`" not in caught.value.message


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("whisper-bass", f"Did you mean '{WHISPER}'?"),
        ("whisper-large", "The closest, whisper-large-v3, is not deployed."),
    ],
)
def test_an_unknown_model_is_answered_with_the_deployed_ones(name, advice):
    with pytest.raises(Refusal) as caught:
        admitted(model=name)
    assert caught.value.message.endswith(
        f"{advice} The deployed models are: {PARAKEET}, {WHISPER}."
    )


def test_a_spec_records_a_named_model_and_an_old_one_does_not_tell():
    assert admitted(model=PARAKEET).model_was_named is True
    assert JobSpec(task="transcribe", model=WHISPER, inputs=[]).model_was_named is None


def test_a_step_moves_only_to_a_model_that_can_do_the_rest_of_its_job():
    def others(**fields):
        deployed = [PARAKEET, "smollm2-360m", "glm-asr-nano", WHISPER]
        spec = admitted([PARAKEET], **fields)
        return [entry.name for entry in models_to_move_to(spec, deployed, CATALOGUE)]

    assert others() == [WHISPER]
    assert others(language="en") == ["glm-asr-nano", WHISPER]
    assert others(hint="<|endoftext|>") == []
