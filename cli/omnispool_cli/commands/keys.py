"""`omnispool keys`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from omnispool.ids import new_api_secret
from omnispool.jobs.validation import parse_model
from omnispool.schemas.keys import KeyRequest
from omnispool.schemas.requests import Priority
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
    source: Annotated[
        list[str] | None, typer.Option(help="An s3:// folder that it may read. Default: all.")
    ] = None,
    output: Annotated[
        list[str] | None, typer.Option(help="One that it may write. Default: its sources.")
    ] = None,
    max_priority: Annotated[Priority | None, typer.Option(help="Default: high.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="Such as 2027-01-01T00:00Z.")] = None,
    metrics: Annotated[
        bool | None,
        typer.Option(help="Read /metrics.", show_default="only without the four options above"),
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Print a new key. It cannot be shown again."""
    from omnispool.jobs.rights import admit_key_request
    from omnispool.settings import load_settings
    from omnispool.store import keys

    fields = {"owner": owner, "admin": admin, "sources": source, "outputs": output}
    fields |= {"max_priority": max_priority, "expires_at": expires_at}
    fields |= {"requests_per_minute": requests_per_minute, "max_backlog": max_backlog}
    request, database, secret = (
        parse_model(KeyRequest, fields),
        _database(data_dir),
        new_api_secret(),
    )
    request.metrics = not keys.is_limited(request) if metrics is None else metrics
    options = admit_key_request(request, load_settings()).model_dump()
    key = keys.create_key(database, secret, **options)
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
        ["ID", "OWNER", "ADMIN", "CREATED", "REVOKED", "EXPIRES"],
        (
            (
                k.id,
                k.owner,
                "yes" if k.admin else "",
                k.created_at.date(),
                k.revoked_at and k.revoked_at.date(),
                k.expires_at and k.expires_at.date(),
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
