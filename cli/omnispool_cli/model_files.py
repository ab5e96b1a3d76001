"""Downloading the weights, adapters and essential helpers that a model's worker needs.

Run as a module, this downloads one model, and prints the reason if it cannot.
"""

import subprocess
import sys
from pathlib import Path

from omnispool.errors import SetupError
from omnispool.models.catalogue import HelperRole, ModelEntry, load_catalogue
from omnispool.settings import Settings, load_settings
from omnispool_cli.terminal import print_note
from omnispool_worker.engine.adapters import fetch_adapters
from omnispool_worker.engine.weights import fetch_weights, what_is_wrong
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights


def essential_helpers(entry: ModelEntry) -> list[HelperRole]:
    """Returns the helper models that any job of this model may need, whatever its options.

    A model that supports only some languages needs the alignment model, which is used to detect
    speech in an unsupported language.
    """
    return ["alignment"] if entry.languages else []


def fetch_model(entry: ModelEntry, settings: Settings, *, download: bool = True) -> Path:
    """Fetches the model and its essential helpers, and returns its folder. Raises a SetupError."""
    folder, _ = fetch_weights(entry, download=download)
    if problem := what_is_wrong(folder):
        raise SetupError(f"{problem} It needs the whole model, in the format of transformers.")
    fetch_adapters(entry, download=download)
    for role in essential_helpers(entry):
        fetch_helper_weights(chosen_entry(settings, role), download=download)
    return folder


def is_downloaded(entry: ModelEntry, settings: Settings) -> bool:
    try:
        fetch_model(entry, settings, download=False)
    except SetupError:
        return False
    return True


def download_if_missing(entry: ModelEntry, settings: Settings) -> None:
    """Runs `fetch_model` in a child process, since Hugging Face's threads cannot be interrupted."""
    if is_downloaded(entry, settings):
        return
    print_note(f"Fetching {entry.name} from {entry.weights}…")
    command = [sys.executable, "-m", __name__, entry.name]
    outcome = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, check=False
    )
    if outcome.returncode:
        raise SetupError(outcome.stdout.strip() or f"The download of {entry.name} was cut short.")


def _download(model: str) -> None:
    settings = load_settings(need_database=False)
    try:
        fetch_model(load_catalogue(settings.catalogue).find(model), settings)
    except SetupError as error:
        print(error.message)
        sys.exit(1)


if __name__ == "__main__":
    _download(sys.argv[1])
