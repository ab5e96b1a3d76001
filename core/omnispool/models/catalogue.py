"""Models as data: the built-in catalogue, with the operator's file laid over it."""

import difflib
import re
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from omnispool.errors import Code, Refusal, SetupError
from omnispool.schemas.requests import Task
from omnispool.text import decode_text

Modality = Literal["audio", "image", "video"]


class ModelEntry(BaseModel):
    """Describes one model. docs/models.md explains each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # The name becomes part of a queue's name and of file names.
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")
    family: str
    weights: str
    revision: str | None = None
    trust_remote_code: bool = False
    tasks: list[Task]
    modalities: list[Modality]
    max_inputs: PositiveInt
    reserved: list[re.Pattern[str]] = []
    engine: dict[str, Any] = {}
    engine_cpu: dict[str, Any] = {}
    engine_cuda: dict[str, Any] = {}

    @property
    def weights_are_a_path(self) -> bool:
        """Says whether `weights` names a folder and not a repository on the hub."""
        return self.weights.startswith(("/", ".", "~"))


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


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Returns `base` with `changes` applied. Tables are merged key by key."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_tables else value
    return merged


def load_catalogue(user_file: Path | None = None) -> Catalogue:
    """Returns the built-in catalogue with the operator's file laid over it."""
    built_in = tomllib.loads(
        files("omnispool.models").joinpath("catalogue.toml").read_text("utf-8")
    )
    families, models = built_in["families"], built_in["models"]
    if user_file:
        models = overlay(models, _read_user_models(user_file))
    catalogue = Catalogue()
    for name, fields in models.items():
        where = f"{user_file}, model {name!r}"
        if not isinstance(fields, dict) or str(fields.get("family")) not in families:
            raise SetupError(
                f"{where}: `family` must be one of {', '.join(families)}. "
                'Quote a model name that has a dot in it: [models."my-model-1.5"].'
            )
        try:
            catalogue[name] = ModelEntry.model_validate(
                overlay(families[fields["family"]], fields) | {"name": name}
            )
        except ValidationError as error:
            problem = error.errors()[0]
            raise SetupError(f"{where}, `{problem['loc'][0]}`: {problem['msg']}.") from None
    return catalogue


def _read_user_models(path: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads(re.sub(r"\r\n?", "\n", decode_text(path.read_bytes())))
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot read the model file {path} as TOML: {error}") from None
    models = document.pop("models", {})
    if document or not isinstance(models, dict):
        found = ", ".join(document) or "models"
        raise SetupError(f"{path} should hold only [models.NAME] tables, but it sets: {found}.")
    return models
