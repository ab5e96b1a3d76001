"""Telling a user which models could do what the job's own model cannot.

A job for a model without a worker would wait for ever, so the user is only ever pointed to deployed
models. The others are named as something for the operator to start.
"""

import difflib
from collections.abc import Sequence

from omnispool.errors import Code, Refusal
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.schemas.requests import JobSpec


def advice_on_models(able: Sequence[ModelEntry], deployed: Sequence[str], ability: str) -> str:
    """Names the deployed models among `able`, or else says that there is none, and what to start.

    `ability` completes the sentence "No deployed model can …".
    """
    if ready := [entry for name in deployed for entry in able if entry.name == name]:
        return f"Set `model` to a deployed one that can {ability}: {_listed(ready)}."
    if not (able := [entry for entry in able if not entry.base_model]):
        return f"No model in the catalogue can {ability}."
    flags = " ".join(f"--model {name}" for name in [*deployed, able[0].name])
    return (
        f"No deployed model can {ability}. An operator could start one of these: {_listed(able)}. "
        f"Use `omnispool up {flags}`, or start a worker and add its model to OMNISPOOL_MODELS if "
        "that is set."
    )


def find_model(name: str, deployed: Sequence[str], catalogue: Catalogue, param: str) -> ModelEntry:
    """Returns the entry of a model that a job names, or refuses with the deployed models' names."""
    if name in catalogue:
        return catalogue[name]
    sentences = [f"There is no model {name[:100]!r}."]
    for close in difflib.get_close_matches(name[:100], catalogue, n=1):
        is_deployed = close in deployed
        sentences.append(
            f"Did you mean {close!r}?" if is_deployed else f"The closest, {close}, is not deployed."
        )
    if deployed:
        sentences.append(f"The deployed models are: {', '.join(deployed)}.")
    else:
        sentences.append("No model is deployed. /v1/models?all=true lists those that could be.")
    raise Refusal(Code.UNKNOWN_MODEL, " ".join(sentences), param=param)


def check_is_deployed(spec: JobSpec, deployed: Sequence[str]) -> None:
    """Refuses a job whose model is not deployed, for callers that would wait for ever on it."""
    if spec.hosted_model not in deployed:
        others = f"The deployed models are: {', '.join(deployed)}." if deployed else "None is."
        message = f"{spec.model} is not deployed. {others}"
        raise Refusal(Code.UNKNOWN_MODEL, message, param="model", status=400)


def _listed(entries: Sequence[ModelEntry]) -> str:
    """Joins the models' names, and adds "(no sound)" to the models that take only pictures.

    They are marked rather than left out, since an input's kind is unknown until it is opened.
    """
    return ", ".join(
        entry.name if {"audio", "text"} & set(entry.modalities) else f"{entry.name} (no sound)"
        for entry in entries
    )
