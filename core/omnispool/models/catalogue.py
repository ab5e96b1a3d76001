"""Models as data: the built-in catalogue, with the operator's file laid over it."""

import difflib
import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from omnispool.errors import Code, Refusal, SetupError
from omnispool.models.thresholds import Thresholds
from omnispool.schemas.requests import Task
from omnispool.text import decode_text

Modality = Literal["audio", "image", "video", "text"]
HelperRole = Literal["alignment", "segmentation", "embedding", "entities", "ocr"]
E = TypeVar("E", bound="Entry")

# If a user gives a built-in model other `weights`, these keys are not inherited from the built-in
# entry, since they describe the original weights.
KEYS_OF_THE_WEIGHTS = ("revision", "timestamps", "padding_seconds", "missing_languages")
# The families that take no LoRA adapters. vLLM has no LoRA for Qwen2-Audio, and applies it wrongly
# to the encoders of the `speech` family.
_WITHOUT_ADAPTERS = ("embedding", "parakeet", "qwen2_audio", "speech")


class Entry(BaseModel):
    """Says where a model's weights are. docs/models.md explains each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # The name becomes part of a queue's name and of file names.
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")
    weights: str
    revision: str | None = None

    @property
    def weights_are_a_path(self) -> bool:
        """Says whether `weights` names a folder and not a repository on the hub."""
        return self.weights.startswith(("/", ".", "~"))


class ModelEntry(Entry):
    """Describes a model that a worker's engine runs."""

    family: str
    trust_remote_code: bool = False
    tasks: list[Task]
    modalities: list[Modality]
    max_inputs: PositiveInt
    detects_language: bool = False
    # Every language that the model knows. Set for a model that knows only a few.
    languages: tuple[str, ...] | None = None
    # The languages that the model lacks. Set for a model that knows nearly all.
    missing_languages: tuple[str, ...] = ()
    context_tokens: PositiveInt | None = None
    timestamps: bool | None = None
    padding_seconds: float = Field(30, ge=1, le=30)
    # The number type in which Whisper's encoder runs on a CPU.
    precision: Literal["int8", "float32"] = "int8"
    thresholds: Thresholds = Thresholds()
    words_before_json: bool = False
    # The name of vLLM's parser for this model's tool calls.
    tool_parser: str | None = None
    adapters: dict[str, Entry] = {}
    # In a LoRA adapter's entry, the name of the model that it adapts.
    base_model: str | None = None
    reserved: list[re.Pattern[str]] = []
    engine: dict[str, Any] = {}
    engine_cpu: dict[str, Any] = {}
    engine_cuda: dict[str, Any] = {}

    @field_validator("adapters", mode="before")
    @classmethod
    def _name_adapters(cls, adapters: Any) -> Any:
        """Lets an adapter be given as just its `weights`."""
        if not isinstance(adapters, dict):
            return adapters
        return {
            name: (given if isinstance(given, dict) else {"weights": given}) | {"name": name}
            for name, given in adapters.items()
        }

    @property
    def hosted_model(self) -> str:
        """Gives the model whose workers run this one."""
        return self.base_model or self.name

    def adapted(self, adapter: str) -> "ModelEntry":
        """Returns the entry under which jobs know one of this model's adapters."""
        return self.model_copy(update={"name": adapter, "base_model": self.name, "adapters": {}})

    @property
    def embeds(self) -> bool:
        return "embed" in self.tasks

    @property
    def sees(self) -> bool:
        """Says whether the model answers questions about pictures."""
        return "ask" in self.tasks and "image" in self.modalities

    @property
    def reads_transcripts(self) -> bool:
        """Says whether this is a text model, which is asked about transcripts and not media."""
        return "ask" in self.tasks and "text" in self.modalities


class HelperEntry(Entry):
    """Describes a small model that runs beside the engine, as for word times or speakers."""

    family: Literal["whisper", "pyannote", "ge2e", "wespeaker", "ner", "rapidocr"]
    role: HelperRole
    file: str | None = None
    same_voice_distance: float = Field(0.5, gt=0, lt=2)
    # The least cosine similarity at which a speaker matches a known voice: in wideband audio, and
    # in telephone audio, where all voices are more alike. If None, no speaker is identified.
    known_voice_likeness: tuple[float, float] | None = None
    # The languages in which a named-entity (`ner`) model can find names and places.
    languages: tuple[str, ...] = ()
    # The languages whose letters an `ocr` model cannot read.
    missing_languages: tuple[str, ...] = ()


class Catalogue(dict[str, ModelEntry]):
    """Maps each model's name to its entry."""

    def find(self, name: str) -> ModelEntry:
        """Returns the entry, or raises a Refusal that suggests the closest name."""
        if name in self:
            return self[name]
        close = difflib.get_close_matches(name[:100], self, n=1)
        advice = f"Did you mean {close[0]!r}? " if close else ""
        raise Refusal(
            Code.UNKNOWN_MODEL,
            f"There is no model {name[:100]!r}. {advice}The models are: {', '.join(self)}.",
            param="model",
        )

    def find_hosted(self, name: str) -> ModelEntry:
        """Returns the entry of a model that is to be deployed, which an adapter cannot be."""
        entry = self.find(name)
        if entry.base_model:
            raise SetupError(f"{name} is an adapter. Deploy {entry.base_model}, which serves it.")
        return entry


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Returns `base` with `changes` applied. Tables are merged key by key."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_tables else value
    return merged


def load_catalogue(user_file: Path | None = None) -> Catalogue:
    """Returns the built-in catalogue with the operator's file laid over it."""
    catalogue = Catalogue()
    for entry in _load_entries(ModelEntry, "models", "families", user_file).values():
        if entry.base_model:
            raise SetupError(f"{user_file}: list {entry.name} among its model's `adapters`.")
        if entry.adapters and entry.family in _WITHOUT_ADAPTERS:
            raise SetupError(f"{user_file}: the family {entry.family} takes no `adapters`.")
        for each in (entry, *map(entry.adapted, entry.adapters)):
            if catalogue.setdefault(each.name, each) is not each:
                raise SetupError(f"{user_file}: an adapter's name, {each.name}, is already taken.")
    return catalogue


def load_helper_entries(user_file: Path | None = None) -> dict[str, HelperEntry]:
    """Returns the built-in helper models with the operator's file laid over them."""
    return _load_entries(HelperEntry, "helpers", "helper_families", user_file)


def _load_entries(
    kind: type[E], table: str, table_of_families: str, user_file: Path | None
) -> dict[str, E]:
    built_in = tomllib.loads(
        files("omnispool.models").joinpath("catalogue.toml").read_text("utf-8")
    )
    families, models = built_in[table_of_families], built_in[table]
    if user_file:
        changes = _read_user_file(user_file).get(table, {})
        for name in models.keys() & changes.keys():
            if isinstance(changes[name], dict) and _has_other_weights(models[name], changes[name]):
                for key in KEYS_OF_THE_WEIGHTS:
                    models[name].pop(key, None)
        models = overlay(models, changes)
    entries = {}
    for name, fields in models.items():
        where = f"{user_file}, model {name!r}"
        if not isinstance(fields, dict) or str(fields.get("family")) not in families:
            raise SetupError(
                f"{where}: `family` must be one of {', '.join(families)}. "
                f'Quote a model name that has a dot in it: [{table}."my-model-1.5"].'
            )
        if "second_opinions" in fields:
            raise SetupError(f"{where}: `second_opinions` is gone. Delete that line.")
        try:
            entries[name] = kind.model_validate(
                overlay(families[fields["family"]], fields) | {"name": name}
            )
        except ValidationError as error:
            raise SetupError(f"{where}, {_first_mistake(error)}") from None
    return entries


def _first_mistake(error: ValidationError) -> str:
    mistake = error.errors()[0]
    path = [part for part in mistake["loc"] if isinstance(part, str)]
    if path[0] == "thresholds" and mistake["type"] == "extra_forbidden":
        (closest,) = difflib.get_close_matches(path[1], Thresholds.model_fields, n=1, cutoff=0)
        return f"`thresholds`: there is no {path[1]!r}. Did you mean {closest!r}?"
    return f"`{'.'.join(path)}`: {mistake['msg']}."


def _has_other_weights(built_in: dict[str, Any], changes: dict[str, Any]) -> bool:
    return bool(changes.get("weights", built_in["weights"]) != built_in["weights"])


def _read_user_file(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(re.sub(r"\r\n?", "\n", decode_text(path.read_bytes())))
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the model file {path} as TOML: {error}") from None
    others = [
        name
        for name, value in document.items()
        if name not in ("models", "helpers") or not isinstance(value, dict)
    ]
    if others:
        raise SetupError(
            f"{path} should hold only [models.NAME] and [helpers.NAME] tables, "
            f"but it sets: {', '.join(others)}."
        )
    return document
