"""`omnispool keys`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from omnispool.ids import new_api_secret
from omnispool_cli.connection import DataDir, adopt_local_stack
from omnispool_cli.terminal import AsJson, print_json, print_note, print_table

if TYPE_CHECKING:
    from omnispool.store.database import Database

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)

Limit = Annotated[int | None, typer.Option(min=0, max=2**31 - 1, help="0 for no limit.")]


def _database(data_dir: Path | None) -> "Database":
    from omnispool.settings import load_settings
    from omnispool.store.database import Database
    from omnispool.store.migrate import require_migrated

    adopt_local_stack(data_dir)
    database = Database(load_settings())
    require_migrated(database)
    return database


@app.command()
def create(
    owner: Annotated[str, typer.Argument(help="Keys of one owner see the same jobs.")],
    admin: Annotated[bool, typer.Option("--admin", help="See every owner's jobs.")] = False,
    requests_per_minute: Limit = None,
    max_backlog: Limit = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    from omnispool.store import keys

    secret = new_api_secret()
    key = keys.create_key(
        _database(data_dir),
        secret,
        owner,
        admin=admin,
        requests_per_minute=requests_per_minute,
        max_backlog=max_backlog,
    )
    if as_json:
        print_json(asdict(key) | {"key": secret})
    else:
        print_note(f"Made {key.id} for {owner}. Keep the key below: only its hash is stored.")
        print(secret)


@app.command("list")
def list_keys(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List the keys, without their secrets."""
    from omnispool.store import keys

    found = keys.list_keys(_database(data_dir))
    if as_json:
        print_json(found)
        return
    print_table(
        ["ID", "OWNER", "ADMIN", "CREATED", "REVOKED"],
        (
            (
                k.id,
                k.owner,
                "yes" if k.admin else "",
                k.created_at.date(),
                k.revoked_at and k.revoked_at.date(),
            )
            for k in found
        ),
    )


@app.command()
def revoke(key_id: str, data_dir: DataDir = None) -> None:
    """Refuse a key from now on. Its owner's jobs stay."""
    from omnispool.store import keys

    keys.revoke_key(_database(data_dir), key_id)
    print_note(f"Revoked {key_id}.")
