"""Finding a model's files, in a folder or on the hub, and checking that vLLM can load them."""

import json
from pathlib import Path

from omnispool.errors import SetupError
from omnispool.models.catalogue import Entry, ModelEntry

_SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken"]
_OLDER_WEIGHT_FILES = "pytorch_model*.bin"
_MISTRALS_WEIGHT_FILES = "consolidated*.safetensors"
# Patterns of weight files that vLLM can't load, and the tool or format that each belongs to.
_FOREIGN_FILES = {
    "model.bin": "CTranslate2, as faster-whisper uses",
    "ggml*.bin": "whisper.cpp",
    "*.gguf": "llama.cpp",
    "*.onnx": "ONNX",
    "weights.npz": "MLX",
    "weights.safetensors": "MLX",
    "*.pt": "OpenAI's own package",
    "adapter_config.json": "a LoRA adapter, which belongs under its model's `adapters`",
}


def weight_files(folder: Path) -> list[Path]:
    """Returns the files that vLLM would load."""
    others = ("adapter_model.", "weights.")
    found = [path for path in folder.glob("*.safetensors") if not path.name.startswith(others)]
    # Mistral's repositories hold the weights twice.
    consolidated = [path for path in found if path.name.startswith("consolidated")]
    return sorted(consolidated or found or folder.glob(_OLDER_WEIGHT_FILES))


def what_is_wrong(folder: Path) -> str | None:
    """Says why the folder holds no model that vLLM can load, or returns None if it does."""
    if not weight_files(folder):
        for pattern, tool in _FOREIGN_FILES.items():
            if any(folder.glob(pattern)):
                return f"{folder} is in another format: {tool}."
        return f"{folder} lacks weights (*.safetensors or {_OLDER_WEIGHT_FILES})."
    wanted = {"params.json" if (folder / "params.json").exists() else "config.json"}
    for index in folder.glob("*.index.json"):
        listed = set(json.loads(index.read_bytes()).get("weight_map", {}).values())
        if listed & {path.name for path in weight_files(folder)}:
            wanted |= listed
    if missing := sorted(name for name in wanted if not (folder / name).exists()):
        return f"{folder} lacks {', '.join(missing)}."
    for path in weight_files(folder):
        with path.open("rb") as file:
            start = file.read(64)
        if not start or start.startswith(b"version https://git-lfs"):
            return f"{path} holds no weights. A clone needs `git lfs pull`."
    return None


def fetch_weights(entry: ModelEntry, *, download: bool = True) -> tuple[Path, str | None]:
    """Returns the folder with the model's files, and the commit that they are from."""
    folder = Path(entry.weights).expanduser()
    if folder.is_dir():
        return folder, entry.revision
    if entry.weights_are_a_path:
        raise SetupError(f"The `weights` folder of {entry.name}, {folder}, does not exist.")
    small = [*_SMALL_FILES, "*.py"] if entry.trust_remote_code else _SMALL_FILES
    # Skip float32 duplicates of the weights, and subfolders, which hold such things as samples.
    left_out = ["*.fp32*", "*/*"]
    if entry.embeds:  # sentence-transformers describes the pooling in folders such as 1_Pooling
        left_out = ["*.fp32*", "[!0-9]*/*"]
    # A repository may hold the weights in several formats, and vLLM loads the first that it finds.
    formats = [_MISTRALS_WEIGHT_FILES, "*.safetensors", _OLDER_WEIGHT_FILES]
    if entry.engine.get("load_format", "auto") not in ("auto", "mistral"):
        left_out.append(formats.pop(0))
    for pattern in formats:
        snapshot = fetch_from_hub(entry, [*small, pattern], left_out, download=download)
        if any(snapshot.glob(pattern)) and weight_files(snapshot):
            break
    return snapshot, snapshot.name


def fetch_from_hub(entry: Entry, wanted: list[str], left_out: list[str], *, download: bool) -> Path:
    """Returns the folder in Hugging Face's cache that has the files which match these patterns."""
    try:
        from huggingface_hub import snapshot_download

        snapshot = snapshot_download(
            entry.weights,
            revision=entry.revision,
            allow_patterns=wanted,
            ignore_patterns=left_out,
            local_files_only=not download,
        )
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"The weights of {entry.name} ({entry.weights}) are not a local folder and could not "
            f"be fetched from huggingface.co: {reason} Set HF_TOKEN for a gated model, or give "
            "`weights` a folder in your model file."
        ) from None
    return Path(snapshot)
