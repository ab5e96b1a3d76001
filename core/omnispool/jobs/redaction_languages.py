"""Refusing a job whose language no worker can redact, before any work is done."""

from collections.abc import Sequence

from omnispool.errors import Code, Refusal
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import JobSpec

_MOST_LANGUAGES_NAMED = 25


def check_can_be_redacted(spec: JobSpec, abilities: Sequence[dict[str, list[str]]]) -> None:
    """Refuses a job if no worker can redact one of its `redact` kinds in its language.

    `abilities` has one entry for each worker, which maps a kind to the languages that it supports.
    If no worker has reported any, the check is left to the worker that runs the job.
    """
    if not (abilities and spec.language and spec.task == "transcribe"):
        return
    for kind in spec.redact or []:
        able = {code for worker in abilities for code in worker[kind]}
        if spec.language in able:
            continue
        message = f"`redact` cannot find {kind}s in {LANGUAGES[spec.language]}."
        if 0 < len(able) <= _MOST_LANGUAGES_NAMED:
            message += f" It can in {', '.join(sorted(LANGUAGES.get(c, c) for c in able))}."
        if kind in ("name", "place"):
            message += " An operator can choose another model with OMNISPOOL_ENTITIES_MODEL."
        raise Refusal(Code.CANNOT_REDACT, message, param="redact")
