"""The job options that the dashboard's forms for jobs and for ingestions share."""

from typing import Any, get_args

from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import Preset, RedactionKind
from omnispool.store.keys import ApiKey
from omnispool.text import comma_separated
from omnispool_api.deployment_routes import list_models
from omnispool_api.services import Services

_UNCHANGED_FIELDS = (
    "model", "task", "language", "hint", "words", "redact_audio", "start", "end", "audio_track",
    "voice_detection", "priority", "keep_upload", "shots", "screen_text", "embed",
    "identify", "script",
)  # fmt: skip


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


def job_fields(form: dict[str, str]) -> dict[str, Any]:
    """Converts a submitted form to the API's job fields, without validating them."""
    filled = {name: text.strip() for name, text in form.items() if text.strip()}
    fields: dict[str, Any] = {name: filled[name] for name in _UNCHANGED_FIELDS if name in filled}
    if filled.get("speakers") == "channels":
        fields["channels"] = "split"
    elif "speakers" in filled:
        fields["speakers"] = True
    if count := filled.get("speaker_count"):
        fields |= {"min_speakers": count, "max_speakers": count}
    if names := comma_separated(filled.get("speaker_names", "")):
        fields["speaker_names"] = names
    if hidden := [kind for kind in get_args(RedactionKind) if f"redact_{kind}" in filled]:
        fields["redact"] = hidden
    questions = [{"name": name, "preset": name} for name in get_args(Preset) if name in filled]
    if "prompt" in filled and filled.get("about") == "transcript":
        questions.append({"name": "answer", "prompt": filled["prompt"]})
    elif "prompt" in filled and filled.get("about") == "shots":
        questions.append({"name": "answer", "prompt": filled["prompt"], "per": "shot"})
    elif "prompt" in filled:
        fields["prompt"] = filled["prompt"]
    return fields | {"questions": questions} if questions else fields
