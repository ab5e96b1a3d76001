"""Answering an unknown flag as the API answers an unknown field."""

import re
from typing import Any

from typer import TyperException
from typer.core import TyperGroup

from omnispool.jobs.field_advice import advice_on_name

_FIELD = re.compile(r"`(\w+)(?:: (?:true|(\w+)))?`")


class AdvisingGroup(TyperGroup):
    """Gives the API's advice for an unknown flag, in place of Typer's list of similar flags.

    Typer's list can mislead: for --target-language it suggests --language, the spoken language.
    """

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except TyperException as error:
            if hasattr(error, "possibilities"):  # Typer does not export the class of this error
                _advise(error)
            raise


def _advise(error: Any) -> None:
    parameters = error.ctx.command.get_params(error.ctx)
    flags = [flag for each in parameters for flag in (*each.opts, *each.secondary_opts)]
    known = [flag[2:].replace("-", "_") for flag in flags if flag.startswith("--")]
    error.possibilities = None
    if advice := advice_on_name(error.option_name, known):
        error.message += f". {_FIELD.sub(_as_flag, advice)}"


def _as_flag(field: re.Match[str]) -> str:
    return " ".join(filter(None, [f"--{field[1].replace('_', '-')}", field[2]]))
