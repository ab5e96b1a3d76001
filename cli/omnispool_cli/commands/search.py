"""`omnispool search`."""

import warnings
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from omnispool.client import Client
from omnispool.schemas.search import SearchBy
from omnispool.text import clock
from omnispool_cli import local_folders
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.reports import follow_ingestion, print_failures
from omnispool_cli.terminal import AsJson, print_json, print_note, print_table


def _index(client: Client, folder: Path, job: dict[str, Any]) -> str:
    """Ingests the folder's new and changed files, and returns the ingestion's id."""
    request: dict[str, Any] = {
        "job": job,
        "name": local_folders.as_text(folder.resolve().name)[:255],
    }
    source = local_folders.upload(client, folder, request, False)
    ingestion = follow_ingestion(client, client.ingest(source=source, **request))
    print_failures(client, ingestion)
    return ingestion.id


def search(
    words: Annotated[
        list[str], typer.Argument(help="All must be said. Quote several to make them a phrase.")
    ],
    by: Annotated[SearchBy, typer.Option(help="The last two need jobs with --embed.")] = "words",
    within: Annotated[
        Path | None,
        typer.Option(
            "--in",
            exists=True,
            file_okay=False,
            help="Index this folder first, and search only it.",
        ),
    ] = None,
    ingestion: Annotated[str | None, typer.Option(help="Only in this ingestion's jobs.")] = None,
    model: Annotated[str | None, typer.Option(help="Only in this model's transcripts.")] = None,
    owner: Annotated[str | None, typer.Option(help="For admins. Default: the key's own.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Find where something is said or shown, by its words, its meaning or its picture."""
    # An argument with a space was quoted in the shell, so quote it again to search for a phrase.
    phrases = (f'"{each}"' if " " in each and '"' not in each else each for each in words)
    query = " ".join(phrases if by == "words" else words)
    with connect(data_dir) as client, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if within:
            ingestion = _index(client, within, {"screen_text": True, "embed": by != "words"})
        filters = {"ingestion": ingestion, "model": model, "owner": owner}
        found = client.search(query, None, by=by, limit=min(limit + 1, 1000), **filters)
        hits = list(islice(found, limit + 1))
    if as_json:
        print_json(hits[:limit])
    elif hits and by != "words":
        scored = ((f"{h.score:.2f}", h.job, h.label, clock(h.start), h.text) for h in hits[:limit])
        print_table(["SCORE", "JOB", "INPUT", "AT", "TEXT"], scored)
    elif hits:
        rows = ((hit.job, hit.label, clock(hit.start), hit.text) for hit in hits[:limit])
        print_table(["JOB", "INPUT", "AT", "TEXT"], rows)
    else:
        print_note("No transcript has that.")
    for message in {str(each.message) for each in caught if each.category is UserWarning}:
        print_note(f"Warning: {message}", "yellow")
    if len(hits) > limit and by == "words":
        print_note("There are more. Raise --limit to see them.")
