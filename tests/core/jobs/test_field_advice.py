"""What the API and the command say of a field or a flag that does not exist."""

import pytest
from typer.testing import CliRunner

from omnispool.errors import Refusal
from omnispool.jobs.field_advice import advice_on_name
from omnispool.jobs.validation import parse_model
from omnispool.openai.transcriptions import read_transcription
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobRequest
from omnispool_cli.main import build_app

INTO_ENGLISH = "only into English, with `task: translate`"


def refusal_of(model, fields):
    with pytest.raises(Refusal) as caught:
        parse_model(model, fields)
    assert caught.value.code == "unknown_field"
    return caught.value.message


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("target_language", INTO_ENGLISH),
        ("translate_to", INTO_ENGLISH),
        ("output_language", INTO_ENGLISH),
        ("targetLang", INTO_ENGLISH),
        ("to_language", INTO_ENGLISH),
        ("language_code", "spoken language in `language`"),
        ("detect_language", "is detected unless"),
        ("num_speakers", "both `min_speakers` and `max_speakers`"),
        ("speaker_labels", "`speakers: true`"),
        ("initial_prompt", "`hint`"),
        ("word_timestamps", "`words: true`"),
        ("audio_url", '"inputs"'),
        ("langauge", "Did you mean `language`?"),
        ("Language", "`language`"),
        ("maxTokens", "Did you mean `max_tokens`?"),
        ("max_speaker", "Did you mean `max_speakers`?"),
        ("modle", "Did you mean `model`?"),
        ("speed", "No option sets a speed."),
        *((name, "Remove it") for name in ("top_k", "min_tokens", "redact_video", "ui_language")),
        ("length_penalty", "Remove it"),
        ("", "Remove it"),
    ],
)
def test_a_field_is_suggested_only_if_it_does_what_was_meant(name, advice):
    message = refusal_of(JobRequest, {"inputs": [{"uri": "s3://media/a"}], name: "x"})
    assert advice in message
    assert ("Did you mean" in message) == ("Did you mean" in advice)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"job": {"target_language": "fr"}}, INTO_ENGLISH),
        ({"target_language": "fr"}, INTO_ENGLISH),
        ({"language": "fr"}, "Put it inside `job`."),
        ({"job": {"modle": "x"}}, "Did you mean `model`?"),
        ({"job": {"questions": [{"name": "a", "promt": "?"}]}}, "Did you mean `prompt`?"),
        ({"job": {"output": "s3://media/out/"}}, "Remove it"),
    ],
)
def test_advice_suits_the_place_in_the_request(fields, advice):
    assert advice in refusal_of(IngestionRequest, {"source": "s3://media/"} | fields)


def test_a_filter_is_not_taken_for_its_opposite():
    assert advice_on_name("created_since", ["created_before"]) is None


def test_openais_route_points_to_its_own_for_translations():
    with pytest.raises(Refusal, match="into English, with /v1/audio/translations"):
        read_transcription({"target_language": "en"}, "transcribe")


@pytest.mark.parametrize(
    ("command", "flag", "advice"),
    [
        ("submit", "--target-language=fr", "with --task translate."),
        ("ingest", "--diarize", "set --speakers."),
        ("submit", "--langauge", "Did you mean --language?"),
    ],
)
def test_the_command_gives_the_same_advice_in_flags(command, flag, advice):
    outcome = CliRunner().invoke(build_app(), [command, "a.wav", flag], env={"NO_COLOR": "1"})
    said = " ".join(outcome.output.replace("│", " ").split())
    assert outcome.exit_code == 2
    assert advice in said
    assert "Possible options" not in said
