"""`omnispool ingest`."""

import time
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.filesize import decimal
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from omnispool.client import Client, is_uri
from omnispool.errors import Code, Refusal
from omnispool.schemas.ingestions import Ingestion
from omnispool_cli import local_folders
from omnispool_cli.commands import job_options as options
from omnispool_cli.commands.jobs import print_status
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, console, print_json, say

_MANIFEST_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
_FAILURES_SHOWN = 10
_NOTE_SECONDS = 10

Patterns = Annotated[list[str] | None, typer.Option(help="Such as '*.wav'; repeat for more.")]


def ingest(
    source: Annotated[
        str,
        typer.Argument(help="An s3:// prefix, a local folder, a manifest, or an ingestion's id."),
    ],
    output: Annotated[str | None, typer.Option(help="An s3:// prefix or a local folder.")] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="json (default), txt, srt or vtt; repeat for more."),
    ] = None,
    include: Patterns = None,
    exclude: Patterns = None,
    manifest: Annotated[
        bool, typer.Option("--manifest", help="It is one, whatever its name.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep picking up new objects.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only give the count and size.")
    ] = False,
    task: options.Task = None,
    model: options.Model = None,
    language: options.Language = None,
    hint: options.Hint = None,
    channels: options.Channels = None,
    voice_detection: options.VoiceDetection = True,
    prompt: options.Prompt = None,
    system: options.System = None,
    json_schema: options.JsonSchema = None,
    max_tokens: options.MaxTokens = None,
    priority: options.Priority = None,
    metadata: options.Metadata = None,
    webhook_url: options.WebhookUrl = None,
    wait: Annotated[bool, typer.Option(help="Or just print the ingestion's id.")] = True,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Run a job for each file. Running it again does only what is new, changed or failed."""
    job = options.job_fields(locals() | {"webhook_url": None})
    local_output = Path(output) if output and not is_uri(output) else None
    if local_output and (watch or not wait):
        raise Refusal(
            Code.INVALID_REQUEST,
            "A local --output is filled at the end, so it needs --wait and no --watch.",
        )
    request: dict[str, Any] = {
        "output": None if local_output else output,
        "formats": formats and [name for names in formats for name in names.split(",")],
        "include": include,
        "exclude": exclude,
        "watch": watch,
        "dry_run": dry_run,
        "webhook_url": webhook_url,
        "job": job,
    }
    with connect(data_dir) as client:
        if source.startswith("ing_") and not Path(source).exists():
            ingestion = client.ingestion(source)
        elif Path(source).is_dir() and dry_run:
            files = local_folders.chosen_files(Path(source), request)
            return _print_dry_run(
                len(files), sum(p.stat().st_size for p in files.values()), as_json
            )
        else:
            is_manifest = manifest or (
                source.lower().endswith(_MANIFEST_ENDINGS) and not Path(source).is_dir()
            )
            uri = (
                source
                if is_uri(source)
                else local_folders.upload(client, Path(source), request, is_manifest)
            )
            ingestion = client.ingest(**{"manifest" if is_manifest else "source": uri}, **request)
        if not wait:
            return print_json(ingestion) if as_json else print(ingestion.id)
        ingestion = _follow(client, ingestion)
        if local_output and not ingestion.dry_run:
            local_folders.download(client, ingestion, local_output)
        _report(client, ingestion, as_json)
    raise typer.Exit(ingestion.status != "completed" or ingestion.counts.failed > 0)


def _tally(ingestion: Ingestion) -> str:
    return (
        ", ".join(f"{count} {name}" for name, count in ingestion.counts if count) or "nothing found"
    )


def _follow(client: Client, ingestion: Ingestion) -> Ingestion:
    columns: list[Any] = [
        BarColumn(20),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    ]
    noted = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        row = bar.add_task("listing", total=None)

        def show(now: Ingestion) -> None:
            nonlocal noted
            done = now.counts.succeeded + now.counts.failed + now.counts.cancelled
            state = "paused, " * (now.status == "paused") + "listing, " * (
                now.listing and not now.watch
            )
            text = f"{state}{_tally(now)}, {bar.tasks[0].speed or 0:.1f}/s"
            bar.update(row, completed=done, total=now.chosen.objects, description=text)
            if not console.is_terminal and time.monotonic() - noted > _NOTE_SECONDS:
                noted = time.monotonic()
                say(text)

        try:
            say(f"Following {ingestion.id}. Ctrl-C only detaches.")
            return client.wait_for_ingestion(ingestion.id, on_progress=show)
        except KeyboardInterrupt:
            say(f"It goes on. To follow it again: omnispool ingest {ingestion.id}")
            raise


def _print_dry_run(objects: int, size: int, as_json: bool) -> None:
    if as_json:
        print_json({"chosen": {"objects": objects, "bytes": size}})
    else:
        print(f"Would do {objects} file(s), {decimal(size)}.")


def _report(client: Client, ingestion: Ingestion, as_json: bool) -> None:
    if as_json:
        print_json(ingestion)
        return
    if ingestion.dry_run:
        _print_dry_run(ingestion.chosen.objects, ingestion.chosen.bytes, as_json)
    print(f"{ingestion.id} {ingestion.status}: {_tally(ingestion)}")
    for reason, count in ingestion.skipped_because.items():
        say(f"Skipped {count}: {reason.replace('_', ' ')}")
    if ingestion.error:
        say(f"Error: {ingestion.error.message} ({ingestion.error.code})", "red")
    if ingestion.counts.failed:
        errors = (outcome.error for outcome in client.outcomes(ingestion.id) if outcome.error)
        for error in islice(errors, min(_FAILURES_SHOWN, ingestion.counts.failed)):
            say(f"Failed: {error.message} ({error.code})", "red")
    if ingestion.summary:
        say(f"The summary is at {ingestion.summary}")
    elif not ingestion.dry_run:
        say(f"For all results in one file: omnispool result {ingestion.id} --format csv")


def pause(ingestion_id: str, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Start no more of an ingestion's jobs."""
    with connect(data_dir) as client:
        print_status(client.pause(ingestion_id), as_json)


def resume(ingestion_id: str, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Go on with a paused ingestion."""
    with connect(data_dir) as client:
        print_status(client.resume(ingestion_id), as_json)
