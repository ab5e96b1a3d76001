"""Deciding whether a request can be a job, and with which task and model."""

import json
from collections.abc import Sequence
from typing import Any

from omnispool.embeddings.models import embedding_models
from omnispool.errors import Code, Refusal
from omnispool.ids import JOB_ID
from omnispool.jobs.answer_options import check_answer_options, must_call_a_tool
from omnispool.jobs.messages import check_messages
from omnispool.jobs.model_choice import check_model_suits, choose_model
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.questions import admit_questions, choose_text_model
from omnispool.jobs.rights import allowed_priority
from omnispool.jobs.speaker_options import check_speaker_options
from omnispool.jobs.tasks import TASKS, decide_task
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.models.languages import LANGUAGES, language_code
from omnispool.net.addresses import check_url
from omnispool.schemas.keys import ALL_RIGHTS, KeyRights
from omnispool.schemas.requests import JOB_SCHEME, JobOptions, JobSpec, StoredInput, Task
from omnispool.settings import Settings
from omnispool.storage.uris import check_s3_source

MAX_METADATA_BYTES = 64 * 1024
MIN_RANGE_SECONDS = 0.01


def check_source(uri: str, settings: Settings, param: str, owner: str, rights: KeyRights) -> None:
    """Refuses an input's URI if it is malformed, or if this owner's API key may not read it."""
    if uri.startswith("s3://"):
        check_s3_source(uri, settings, param, owner=owner, rights=rights)
    elif uri.lower().lstrip().startswith(("http://", "https://")):
        check_url(uri, settings.allowed_networks, param)
    elif uri.startswith(JOB_SCHEME):
        if not JOB_ID.fullmatch(uri.removeprefix(JOB_SCHEME)):
            message = f"{uri[:100]!r} should be {JOB_SCHEME} and then a job's whole id."
            raise Refusal(Code.INVALID_URI, message, param=param)
    else:
        raise Refusal(
            Code.INVALID_URI,
            "An input's uri starts with s3://, http://, https:// or job://. Send a local file as "
            "a multipart `file` part.",
            param=param,
        )


def admit(
    options: JobOptions,
    inputs: list[StoredInput],
    deployed: Sequence[str],
    catalogue: Catalogue,
    settings: Settings,
    rights: KeyRights = ALL_RIGHTS,
) -> JobSpec:
    """Checks a request, and returns it with its task, model and other defaults decided.

    Two checks are left to the caller: `check_source`, which does not apply to uploads, and
    `check_schemas`, which is slow.
    """
    task, language = decide_task(dict(options)), _language(options.language, "language")
    languages = _languages(options.languages or [], language)
    options = options.model_copy(update={"language": language, "languages": languages})
    options.speakers = options.speakers or bool(options.identify)
    embedders = []
    if options.embed or task == "embed":
        embedders = embedding_models(deployed, catalogue, "embed")
    if task == "embed":
        _check_embeds_a_stored_job(options, inputs)
        entry = embedders[0]
    elif options.messages and not inputs:
        entry = _choose_model_for_text(options, deployed, catalogue)
    elif not any(item.uri.startswith(JOB_SCHEME) for item in inputs):
        entry = choose_model(task, options, len(inputs), deployed, catalogue)
    elif task == "ask":
        entry = choose_text_model(options.model, deployed, catalogue, "model")
    else:
        message = "A job:// input is a transcript, so it can only be asked about. Give a `prompt`."
        raise Refusal(Code.UNSUPPORTED_TASK, message, param="prompt")
    _check_fields_suit_task(task, options)
    check_messages(options, len(inputs))
    check_answer_options(options)
    check_speaker_options(options)
    _check_redaction_options(options)
    _check_there_are_pictures(options, inputs)
    _check_script(options)
    if options.end is not None and options.end - (options.start or 0) < MIN_RANGE_SECONDS:
        message = (
            f"`end` must be at least {MIN_RANGE_SECONDS} s after `start`. Both are in seconds."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="end")
    if any(not any(map(str.isalnum, phrase)) for phrase in options.replacements or {}):
        message = "Each key of `replacements` needs a letter or a digit, since words are replaced."
        raise Refusal(Code.INVALID_REQUEST, message, param="replacements")
    check_model_suits(entry, task, options, len(inputs), deployed, catalogue)
    if options.webhook_url is not None:
        check_url(options.webhook_url, settings.allowed_networks, "webhook_url")
    if len(json.dumps(options.metadata, ensure_ascii=False).encode()) > MAX_METADATA_BYTES:
        message = f"`metadata` may take at most {MAX_METADATA_BYTES} bytes as JSON."
        raise Refusal(Code.INVALID_REQUEST, message, param="metadata")
    fields: dict[str, Any] = {name: getattr(options, name) for name in JobOptions.model_fields}
    fields |= {"task": task, "model": entry.name, "model_was_named": options.model is not None}
    fields["priority"] = allowed_priority(options, rights)
    fields["redact"] = sorted(set(options.redact or [])) or None
    fields["shots"] = options.has_shots
    # Redaction has to read each keyframe's text, to drop the keyframes that show a private detail.
    fields["screen_text"] = options.screen_text or bool(options.has_shots and options.redact)
    fields["questions"] = admit_questions(options.questions or [], deployed, catalogue) or None
    models = [entry.name, *(question.model for question in fields["questions"] or [])]
    bases = {name: base for name in models if (base := catalogue[name].base_model)}
    return JobSpec(
        **fields,
        base_models=bases,
        embedding_models=[each.name for each in embedders],
        inputs=inputs,
    )


def _check_redaction_options(options: JobOptions) -> None:
    if options.redact_audio and not options.redact:
        message = "`redact_audio` silences what `redact` hides, so it needs `redact` too."
        raise Refusal(Code.INVALID_REQUEST, message, param="redact_audio")
    if options.redact_audio and options.words is False:
        message = "`words` cannot be false with `redact_audio`, which needs word times."
        raise Refusal(Code.INVALID_REQUEST, message, param="words")


def _check_script(options: JobOptions) -> None:
    if options.script is None:
        return
    if not any(map(str.isalnum, options.script)):
        problem = "has no words."
    elif options.channels == "split":
        problem = "is one text, so it does not go with `channels: split`."
    elif options.words is False:
        problem = "gives each word its times, so `words` cannot be false."
    else:
        return
    raise Refusal(Code.INVALID_REQUEST, f"`script` {problem}", param="script")


def _check_embeds_a_stored_job(options: JobOptions, inputs: list[StoredInput]) -> None:
    if options.model or not all(item.uri.startswith(JOB_SCHEME) for item in inputs):
        message = (
            "The `embed` task indexes a stored job, given as job://ID, with each deployed "
            "embedding model. For a file, leave `task` and `model` out and set `embed`."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="task")


def _check_there_are_pictures(options: JobOptions, inputs: list[StoredInput]) -> None:
    if options.has_shots and (len(inputs) != 1 or inputs[0].uri.startswith(JOB_SCHEME)):
        name = next((n for n in ("screen_text", "embed") if getattr(options, n)), "shots")
        message = f"`{name}` is for a job whose input is one video or picture."
        raise Refusal(Code.INVALID_REQUEST, message, param=name)


def _choose_model_for_text(
    options: JobOptions, deployed: Sequence[str], catalogue: Catalogue
) -> ModelEntry:
    """Chooses the model for a chat without media: a text model, or else one that can `ask`."""
    names = deployed if options.model is None else [options.model]
    candidates = [catalogue[name] for name in names if name in catalogue]
    candidates.sort(key=lambda entry: must_call_a_tool(options) and not entry.tool_parser)
    text_model = next((entry for entry in candidates if entry.reads_transcripts), None)
    return text_model or choose_model("ask", options, 0, deployed, catalogue)


def _check_fields_suit_task(task: Task, options: JobOptions) -> None:
    for name, option in JOB_OPTIONS.items():
        only_for = option.rules.only_for
        if only_for and task not in only_for and getattr(options, name):
            advice = " For names and terms to expect, use `hint`." if name == "prompt" else ""
            message = f"`{name}` is for {_in_words(only_for)}, not `{task}`.{advice}"
            raise Refusal(Code.INVALID_REQUEST, message, param=name)
    if TASKS[task].needs_prompt and not (options.prompt or "").strip() and not options.messages:
        raise Refusal(Code.INVALID_REQUEST, f"`{task}` needs a `prompt`.", param="prompt")
    if options.channels == "split" and not TASKS[task].can_split_channels:
        able = [name for name, rules in TASKS.items() if rules.can_split_channels]
        message = f"`channels: split` is for {_in_words(able)}, not `{task}`."
        raise Refusal(Code.INVALID_REQUEST, message, param="channels")


def _in_words(tasks: Sequence[Task]) -> str:
    names = " and ".join(f"`{task}`" for task in tasks)
    return f"the {names} task" if len(tasks) == 1 else names


def _languages(written: list[str], language: str | None) -> list[str] | None:
    # One item may hold several languages, separated by commas, as in `--languages en,pt`.
    names = [name for item in written for name in item.split(",")]
    codes = sorted({code for name in names if (code := _language(name, "languages"))})
    if codes and language and language not in codes:
        message = (
            f"`language` is {language!r}, which is not among `languages`. Give one of the two."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="languages")
    return codes or None


def _language(written: str | None, param: str) -> str | None:
    if written is None or written.strip().lower() in ("", "auto"):
        return None
    if code := language_code(written):
        return code
    raise Refusal(
        Code.UNKNOWN_LANGUAGE,
        f"{written[:50]!r} is not a known language. Leave it out to have it detected, or use one "
        f"of: {', '.join(LANGUAGES)}.",
        param=param,
    )
