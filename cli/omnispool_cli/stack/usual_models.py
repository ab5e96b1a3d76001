"""Choosing the models of a local stack when the user names none."""

from dataclasses import dataclass

from omnispool.errors import SetupError
from omnispool.models.catalogue import Catalogue
from omnispool.runtime.memory import available_memory
from omnispool.settings import Settings
from omnispool_cli.model_files import download_if_missing, is_downloaded
from omnispool_cli.terminal import print_note
from omnispool_worker.gpus import list_gpus
from omnispool_worker.preflight.memory_needs import WORKER_GB

# The memory that Postgres, Redis, S3, the API and the scheduler take together.
_SERVERS_GB = 0.8


@dataclass(frozen=True)
class UsualModel:
    name: str
    purpose: str
    # The size of the download includes the helper models that this model always needs.
    download_gb: float

    @property
    def memory_gb(self) -> float:
        return WORKER_GB[self.name]


_ON_A_GPU = [UsualModel("whisper-large-v3", "99 languages and translation", 3.1)]
_ON_A_CPU = [
    UsualModel("parakeet-v3", "25 European languages", 2.7),
    UsualModel("whisper-base", "99 languages and translation", 0.3),
]


def usual_models() -> list[UsualModel]:
    """Returns the models for this kind of machine, in the order in which jobs prefer them."""
    return _ON_A_GPU if list_gpus() else _ON_A_CPU


def prepare_usual_models(catalogue: Catalogue, settings: Settings) -> list[str]:
    """Downloads the usual models that fit in memory, says what it does, and returns their names.

    A model that cannot be downloaded is left out, so that no job is sent to wait for it.
    """
    candidates, free_gb = list(usual_models()), available_memory() / 1e9
    while True:
        chosen = _those_that_fit(candidates, free_gb)
        _announce(candidates, chosen, free_gb, catalogue, settings)
        try:
            for model in chosen:
                download_if_missing(catalogue.find(model.name), settings)
        except SetupError as error:
            candidates.remove(model)
            if not candidates:
                raise
            print_note(f"Going on without {model.name}. {error.message}", "yellow")
        else:
            return [model.name for model in chosen]


def _memory_gb(models: list[UsualModel]) -> float:
    return _SERVERS_GB + sum(model.memory_gb for model in models)


def _those_that_fit(candidates: list[UsualModel], free_gb: float) -> list[UsualModel]:
    """Returns the candidates that fit in `free_gb` together, preferring earlier ones.

    The first is included even if it seems not to fit, since the estimates assume a heavy load.
    """
    chosen = candidates[:1]
    for model in candidates[1:]:
        if _memory_gb([*chosen, model]) <= free_gb:
            chosen.append(model)
    return chosen


def _announce(
    candidates: list[UsualModel],
    chosen: list[UsualModel],
    free_gb: float,
    catalogue: Catalogue,
    settings: Settings,
) -> None:
    print_note("Models (choose others with --model):")
    for model in chosen:
        is_here = is_downloaded(catalogue.find(model.name), settings)
        download = "already downloaded" if is_here else f"a download of {model.download_gb} GB"
        print_note(f"  {model.name}, for {model.purpose}: {download}")
    needed = (
        f"This needs about {_memory_gb(chosen):.1f} GB of memory, and {free_gb:.1f} GB is free."
    )
    if _memory_gb(chosen) <= free_gb:
        print_note(needed)
    else:
        print_note(f"{needed} It may run out, so close other programs if you can.", "yellow")
    for model in candidates:
        if model not in chosen:
            print_note(
                f"Too little memory for {model.name} too ({model.purpose}), which needs "
                f"{model.memory_gb:g} GB more. Jobs that need it will fail. To run it instead: "
                f"omnispool up --model {model.name}",
                "yellow",
            )
