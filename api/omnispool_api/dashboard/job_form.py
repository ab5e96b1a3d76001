"""The job options that the dashboard's forms for jobs and for ingestions share."""

from typing import Any, get_args

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_json
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import Preset, RedactionKind
from omnispool.store.keys import ApiKey
from omnispool.text import comma_separated
from omnispool_api.deployment_routes import list_models
from omnispool_api.services import Services

_UNCHANGED_FIELDS = (
    "model", "task", "language", "hint", "words", "redact_audio", "start", "end", "audio_track",
    "voice_detection", "priority", "keep_upload", "shots", "screen_text", "embed",
    "identify", "script", "min_speakers", "max_speakers", "timeout",
)  # fmt: skip
_OF_A_QUESTION = ("prompt", "system", "json_schema", "max_tokens")


async def form_choices(services: Services, key: ApiKey) -> dict[str, Any]:
    """Returns the variables of the template `job_options.html`."""
    listed = (await list_models(services, key)).data
    for_media = [m for m in listed if "embed" not in m.tasks and "text" not in m.modalities]
    deployed = [services.catalogue.get(name) for name in await services.deployed_models()]
    return {
        "models": sorted(for_media, key=lambda model: not model.workers),
        "has_text_model": any(entry and entry.reads_transcripts for entry in deployed),
        "has_model_that_sees": any(entry and entry.sees for entry in deployed),
        "has_embedding_model": any(entry and entry.embeds for entry in deployed),
        "languages": sorted(LANGUAGES.items(), key=lambda language: language[1]),
        "kinds_to_hide": get_args(RedactionKind),
    }


def filled_in(form: dict[str, str]) -> dict[str, str]:
    return {name: text.strip() for name, text in form.items() if text.strip()}


def job_fields(form: dict[str, str]) -> dict[str, Any]:
    """Converts a submitted form to the API's job fields, which are validated later."""
    filled = filled_in(form)
    fields: dict[str, Any] = {name: filled[name] for name in _UNCHANGED_FIELDS if name in filled}
    if filled.get("speakers") == "channels":
        fields["channels"] = "split"
    elif "speakers" in filled:
        fields["speakers"] = True
    for name in filled.keys() & {"speaker_names", "languages"}:
        fields[name] = comma_separated(filled[name])
    if hidden := [kind for kind in get_args(RedactionKind) if f"redact_{kind}" in filled]:
        fields["redact"] = hidden
    if "replacements" in filled:
        fields["replacements"] = _replacements(filled["replacements"])
    return fields | _questions(filled)


def _replacements(text: str) -> dict[str, str]:
    lines = [line.partition("=") for line in text.splitlines() if line.strip()]
    for old, sign, _ in lines:
        if not sign:
            message = f"Each line of `replacements` is like Faddy = Fatty, but one is {old[:50]!r}."
            raise Refusal(Code.INVALID_REQUEST, message, param="replacements")
    return {old.strip(): new.strip() for old, _, new in lines}


def _questions(filled: dict[str, str]) -> dict[str, Any]:
    presets = [{"name": name, "preset": name} for name in get_args(Preset) if name in filled]
    asked: dict[str, Any] = {name: filled[name] for name in _OF_A_QUESTION if name in filled}
    if "json_schema" in asked:
        asked["json_schema"] = parse_json(asked["json_schema"], "json_schema")
    about = filled.get("about", "recording")
    if about == "recording" or not asked:
        return asked | {"questions": presets} if presets else asked
    if about == "shots":
        asked["per"] = filled.get("per", "shot")
    return {"questions": [*presets, {"name": "answer", **asked}]}
