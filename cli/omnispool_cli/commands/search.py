"""`omnispool search`."""

import warnings
from itertools import islice
from typing import Annotated

import typer

from omnispool.text import clock
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, print_json, print_note, print_table


def search(
    words: Annotated[
        list[str], typer.Argument(help="All must be said. Quote several to make them a phrase.")
    ],
    ingestion: Annotated[str | None, typer.Option(help="Only in this ingestion's jobs.")] = None,
    model: Annotated[str | None, typer.Option(help="Only in this model's transcripts.")] = None,
    owner: Annotated[str | None, typer.Option(help="For admins. Default: the key's own.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Find where something is said in stored transcripts, the newest job first."""
    # An argument with a space was quoted in the shell, so quote it again to search for a phrase.
    query = " ".join(f'"{each}"' if " " in each and '"' not in each else each for each in words)
    filters = {"ingestion": ingestion, "model": model, "owner": owner}
    with connect(data_dir) as client, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = client.search(query, None, limit=min(limit + 1, 1000), **filters)
        hits = list(islice(found, limit + 1))
    if as_json:
        print_json(hits[:limit])
    elif hits:
        rows = ((hit.job, hit.label, clock(hit.start), hit.text) for hit in hits[:limit])
        print_table(["JOB", "INPUT", "AT", "TEXT"], rows)
    else:
        print_note("No transcript has that.")
    for message in {str(each.message) for each in caught if each.category is UserWarning}:
        print_note(f"Warning: {message}", "yellow")
    if len(hits) > limit:
        print_note("There are more. Raise --limit to see them.")
