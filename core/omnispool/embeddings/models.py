"""Which deployed models embed a job, and which one embeds a search."""

from collections.abc import Collection, Sequence

from omnispool.errors import Code, Refusal
from omnispool.models.catalogue import Catalogue, Modality, ModelEntry


def embedding_models(
    deployed: Sequence[str], catalogue: Catalogue, param: str, modality: Modality | None = None
) -> list[ModelEntry]:
    """Returns the deployed embedding models in order, or raises a Refusal if there is none."""
    able = {
        name: entry
        for name, entry in catalogue.items()
        if entry.embeds and modality in (None, *entry.modalities)
    }
    if found := [able[name] for name in deployed if name in able]:
        return found
    what = {None: "embeds", "image": "embeds pictures"}.get(modality, "embeds text")
    flags = " ".join(f"--model {name}" for name in [*deployed, *able])
    raise Refusal(
        Code.UNSUPPORTED_TASK,
        f"No deployed model {what}. An operator can use `omnispool up {flags}`, or start a worker "
        f"for {' or '.join(able)} and add it to OMNISPOOL_MODELS if that is set.",
        param=param,
    )


def check_has_a_worker(entry: ModelEntry, ready: Collection[str]) -> None:
    if entry.name not in ready:
        raise Refusal(
            Code.UNAVAILABLE,
            f"This search needs a worker of {entry.name}, and none is ready. Wait if one is "
            f"starting, or run: omnispool worker --model {entry.name}",
            param="by",
            status=503,
            retry_after=10,
        )
