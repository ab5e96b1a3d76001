"""Finding the service: the one that the environment names, or else a running local stack."""

import os
from pathlib import Path
from typing import Annotated

import typer

from omnispool.client import Client
from omnispool.errors import SetupError
from omnispool_cli.stack.environment import users_settings
from omnispool_cli.stack.folder import DataFolder, find_running

DataDir = Annotated[
    Path | None,
    typer.Option(
        envvar="OMNISPOOL_DATA_DIR",
        help="The local stack's folder.",
        show_default="~/.local/share/omnispool",
    ),
]


def _running_folder(data_dir: Path | None, wanted: str) -> DataFolder:
    folder = DataFolder(data_dir) if data_dir else find_running()
    if folder is None or not folder.is_running():
        raise SetupError(
            f"No local stack is running. Start one with `omnispool up`, or set {wanted}."
        )
    return folder


def connect(data_dir: Path | None) -> Client:
    """Returns a client for the service that the environment names, or for a local stack."""
    if data_dir is None and os.environ.get("OMNISPOOL_URL"):
        return Client()
    local = _running_folder(data_dir, "OMNISPOOL_URL and OMNISPOOL_API_KEY").environment()
    # The stack's own key is an admin's, so it must not replace a narrower key that the user has
    # set. The user's key is ignored only if OMNISPOOL_URL shows that it is for another service.
    is_for_another = os.environ.get("OMNISPOOL_URL") not in (None, "", local["OMNISPOOL_URL"])
    own_key = None if is_for_another else os.environ.get("OMNISPOOL_API_KEY")
    return Client(local["OMNISPOOL_URL"], own_key or local["OMNISPOOL_API_KEY"])


def adopt_local_stack(data_dir: Path | None) -> None:
    """Exports a local stack's settings, for commands that use Postgres directly."""
    if data_dir or not os.environ.get("OMNISPOOL_DATABASE_URL"):
        variables = _running_folder(data_dir, "OMNISPOOL_DATABASE_URL").environment(with_aws=False)
        # A setting in the shell, such as another catalogue, wins over the stack's saved one.
        chosen = users_settings().keys() - {"OMNISPOOL_BUCKETS", "OMNISPOOL_ALLOWED_SOURCES"}
        os.environ.update({name: value for name, value in variables.items() if name not in chosen})
