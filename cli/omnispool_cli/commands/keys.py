"""`omnispool keys`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from omnispool.errors import Code, Refusal
from omnispool.ids import new_api_secret
from omnispool.jobs.validation import parse_model
from omnispool.schemas.keys import KeyRequest, KeyScope
from omnispool.schemas.requests import Priority
from omnispool_cli.commands.flag_groups import with_flags
from omnispool_cli.connection import DataDir, adopt_local_stack
from omnispool_cli.terminal import AsJson, print_json, print_note, print_table

if TYPE_CHECKING:
    from omnispool.store.database import Database
    from omnispool.store.keys import ApiKey

app = typer.Typer(help="Make, list, change and revoke API keys.", no_args_is_help=True)

Limit = Annotated[int | None, typer.Option(min=0, max=2**31 - 1, help="0 for no limit.")]
Sources = Annotated[
    list[str] | None,
    typer.Option("--source", help="An s3:// folder that it may read; repeat for more."),
]
Outputs = Annotated[
    list[str] | None, typer.Option("--output", help="One that it may write. Default: its sources.")
]
NoOutputs = Annotated[bool, typer.Option("--no-outputs", help="It may write no bucket.")]
MaxPriority = Annotated[Priority | None, typer.Option(help="Default: normal.")]
Scope = Annotated[
    KeyScope | None, typer.Option(help="For a web page: only upload, and follow its own jobs.")
]
Admin = Annotated[bool | None, typer.Option(help="See every owner's work, and manage keys.")]
Metrics = Annotated[bool | None, typer.Option(help="Read /metrics.")]
ExpiresAt = Annotated[str | None, typer.Option(help="Such as 2027-06-01T00:00Z.")]


def _database(data_dir: Path | None) -> "Database":
    from omnispool.settings import load_settings
    from omnispool.store.database import Database
    from omnispool.store.migrate import require_migrated

    adopt_local_stack(data_dir)
    database = Database(load_settings())
    require_migrated(database)
    return database


def _key_flags(
    sources: Sources = None,
    outputs: Outputs = None,
    no_outputs: NoOutputs = False,
    max_priority: MaxPriority = None,
    scope: Scope = None,
    admin: Admin = None,
    metrics: Metrics = None,
    expires_at: ExpiresAt = None,
    requests_per_minute: Limit = None,
    max_backlog: Limit = None,
) -> dict[str, Any]:
    if no_outputs and outputs:
        raise Refusal(Code.INVALID_REQUEST, "Give either --output or --no-outputs.")
    fields = {
        "sources": sources,
        "outputs": [] if no_outputs else outputs,
        "max_priority": max_priority,
        "scope": scope,
        "admin": admin,
        "metrics": metrics,
        "expires_at": expires_at,
        "requests_per_minute": requests_per_minute,
        "max_backlog": max_backlog,
    }
    return {name: value for name, value in fields.items() if value is not None}


@app.command()
@with_flags(fields=_key_flags)
def create(
    owner: Annotated[str, typer.Argument(help="Keys of one owner see the same jobs.")],
    fields: dict[str, Any],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Print a new key. It cannot be shown again. Without --source it reads no bucket."""
    from omnispool.jobs.rights import admit_key_request
    from omnispool.settings import load_settings
    from omnispool.store import keys

    request = parse_model(KeyRequest, fields | {"owner": owner})
    database, secret = _database(data_dir), new_api_secret()
    options = admit_key_request(request, load_settings()).model_dump()
    key = keys.create_key(database, secret, **options)
    if as_json:
        print_json(asdict(key) | {"key": secret})
    else:
        print_note(f"Made {key.id} for {owner}. Keep the key below: only its hash is stored.")
        print(secret)


@app.command()
@with_flags(fields=_key_flags)
def update(
    key_id: str,
    fields: dict[str, Any],
    reset: Annotated[
        list[str] | None,
        typer.Option(help="A field to put back to its default, such as sources or expires_at."),
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Change a key's rights or limits. --source and --output replace its whole list."""
    from omnispool.jobs.rights import parse_key_changes
    from omnispool.settings import load_settings
    from omnispool.store.key_changes import update_key

    fields = dict.fromkeys(name.replace("-", "_") for name in reset or []) | fields
    if not fields:
        raise Refusal(Code.INVALID_REQUEST, "Say what to change. See: omnispool keys update --help")
    changes, database = parse_key_changes(fields), _database(data_dir)
    key = update_key(database, load_settings(), key_id, changes)
    print_json(asdict(key)) if as_json else print_note(f"Changed {key.id}: {_rights_of(key)}.")


def _rights_of(key: "ApiKey") -> str:
    if key.admin:
        return "admin"
    rights = [
        f"scope {key.scope}" if key.scope else f"reads {', '.join(key.sources or ['no bucket'])}"
    ]
    if key.outputs is not None:
        rights.append(f"writes {', '.join(key.outputs or ['no bucket'])}")
    return "; ".join([*rights, f"priority {key.max_priority}", *["metrics"] * key.metrics])


@app.command("list")
def list_keys(
    owner: Annotated[str | None, typer.Option(help="Only this owner's.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List the keys, without their secrets."""
    from omnispool.store import keys

    found = keys.list_keys(_database(data_dir), owner)
    if as_json:
        print_json(found)
        return
    print_table(
        ["ID", "OWNER", "ADMIN", "CREATED", "REVOKED", "EXPIRES", "RIGHTS"],
        (
            (
                k.id,
                k.owner,
                "yes" if k.admin else "",
                k.created_at.date(),
                k.revoked_at and k.revoked_at.date(),
                k.expires_at and k.expires_at.date(),
                _rights_of(k),
            )
            for k in found
        ),
    )


@app.command()
def revoke(key_id: str, data_dir: DataDir = None) -> None:
    """Refuse a key from now on. Its watches pause, and its owner's jobs stay."""
    from omnispool.store.key_changes import revoke_key

    revoke_key(_database(data_dir), key_id)
    print_note(f"Revoked {key_id}.")
