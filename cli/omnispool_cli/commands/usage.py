"""`omnispool usage`."""

from typing import Annotated

import typer

from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, print_json, print_table


def usage(
    first: Annotated[
        str | None, typer.Option("--from", metavar="DAY", help="Such as 2026-01-01, in UTC.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DAY", help="The last day.")] = None,
    owner: Annotated[str | None, typer.Option(help="For admins. Default: all.")] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Show what was used, by day, owner and model. By default, in the last 30 days."""
    with connect(data_dir) as client:
        rows = client.usage(first, last, owner)
    if as_json:
        print_json(rows)
        return
    headings = [
        "DAY",
        "OWNER",
        "MODEL",
        "JOBS",
        "MEDIA SECONDS",
        "PROMPT TOKENS",
        "COMPLETION TOKENS",
    ]
    rounded = (row.model_dump() | {"media_seconds": round(row.media_seconds, 1)} for row in rows)
    print_table(headings, (row.values() for row in rounded))
