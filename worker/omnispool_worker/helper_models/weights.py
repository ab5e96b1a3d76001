"""Choosing the helper model for a role, and finding its weights."""

from importlib.util import find_spec
from pathlib import Path

from omnispool.errors import Code, PermanentFault, SetupError
from omnispool.models.catalogue import HelperEntry, HelperRole, load_helper_entries
from omnispool.schemas.requests import JobOptions
from omnispool.settings import Settings
from omnispool_worker.engine.weights import fetch_from_hub

_PACKAGE = "package:"
_FILES_OF_A_FOLDER = ["model.safetensors", "*.json", "*.txt"]
_OPTION_OF_ROLE = {"alignment": "words", "entities": "redact", "ocr": "screen_text"}


def roles_for(options: JobOptions) -> list[HelperRole]:
    """Returns the helper models that a job needs."""
    roles: list[HelperRole] = ["alignment"] if options.gives_words else []
    if options.tells_voices_apart:
        roles += ["segmentation", "embedding"]
    if {"name", "place"} & set(options.redact or []):
        roles.append("entities")
    return roles


def unavailable(role: HelperRole, cause: str) -> PermanentFault:
    """Returns the fault of a job whose helper model cannot be used."""
    option = _OPTION_OF_ROLE.get(role, "speakers")
    message = f"`{option}` needs the {role} model, which this worker cannot use. {cause}"
    return PermanentFault(Code.HELPER_MODEL_UNAVAILABLE, message)


def chosen_entry(settings: Settings, role: HelperRole) -> HelperEntry:
    """Returns the entry that the settings name for this role."""
    name: str = getattr(settings, f"{role}_model")
    entries = load_helper_entries(settings.catalogue)
    suitable = [entry.name for entry in entries.values() if entry.role == role]
    if name not in suitable:
        raise SetupError(
            f"OMNISPOOL_{role.upper()}_MODEL is {name!r}. It may be: {', '.join(suitable)}."
        )
    return entries[name]


def is_on_the_hub(entry: HelperEntry) -> bool:
    """Says whether the weights have to be downloaded before their first use."""
    is_local = entry.weights_are_a_path or Path(entry.weights).exists()
    return not is_local and not entry.weights.startswith(_PACKAGE)


def fetch_helper_weights(entry: HelperEntry, *, download: bool = True) -> Path:
    """Returns the model's file, or its folder if it has several. Raises a SetupError."""
    if is_on_the_hub(entry):
        wanted = [entry.file] if entry.file else _FILES_OF_A_FOLDER
        place = fetch_from_hub(entry, wanted, [], download=download)
    elif entry.weights.startswith(_PACKAGE):
        place = _package_folder(entry)
    else:
        place = Path(entry.weights).expanduser()
    path = place / entry.file if entry.file and not place.is_file() else place
    needed = path / "model.safetensors" if entry.family in ("whisper", "ner") else path
    if needed.is_dir():
        raise SetupError(f"{entry.name} needs `file`: the name of its weights in {path}.")
    if not needed.is_file():
        raise SetupError(f"The weights of {entry.name}, {needed}, do not exist.")
    return path


def _package_folder(entry: HelperEntry) -> Path:
    name = entry.weights.removeprefix(_PACKAGE)
    # The package is located and not imported: only its weights are used, so its own requirements
    # need not be installed.
    found = find_spec(name) if name.isidentifier() else None
    if found is None or not found.submodule_search_locations:
        raise SetupError(
            f"The weights of {entry.name} are in the package {name}, which is not installed. "
            "Run: omnispool install-engine"
        )
    return Path(found.submodule_search_locations[0])
