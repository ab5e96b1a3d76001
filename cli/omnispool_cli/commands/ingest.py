"""`omnispool ingest`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from omnispool.client import is_uri
from omnispool.errors import Code, Refusal
from omnispool.formats.table import FORMATS, find_format
from omnispool.ingestions.object_filter import MANIFEST_ENDINGS
from omnispool_cli import local_folders
from omnispool_cli.commands.flag_groups import with_flags
from omnispool_cli.commands.job_options import job_flags
from omnispool_cli.commands.subtitle_options import subtitle_flags
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.downloads import download
from omnispool_cli.reports import (
    follow_ingestion,
    nothing_to_do,
    print_status,
    report_ingestion,
    report_outputs,
)
from omnispool_cli.terminal import AsJson, print_json

Patterns = Annotated[list[str] | None, typer.Option(help="Such as '*.wav'; repeat for more.")]


def _format_names(arguments: list[str]) -> list[str]:
    """Splits the values of --format, and refuses an unknown one before anything is uploaded."""
    names = [name for argument in arguments for name in argument.split(",")]
    for name in names:
        find_format(name)
    return names


@with_flags(job=job_flags, subtitles=subtitle_flags)
def ingest(
    source: Annotated[
        str,
        typer.Argument(help="An s3:// prefix, a local folder, a manifest, or an ingestion's id."),
    ],
    *,
    job: dict[str, Any],
    output: Annotated[str | None, typer.Option(help="An s3:// prefix or a local folder.")] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite",
            help="Replace outputs that omnispool did not write, or that have changed.",
        ),
    ] = False,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help=f"{', '.join(FORMATS)}; repeat for more. Default: json."),
    ] = None,
    subtitles: dict[str, Any],
    include: Patterns = None,
    exclude: Patterns = None,
    manifest: Annotated[
        bool, typer.Option("--manifest", help="It is one, whatever its name.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep picking up new objects.")] = False,
    listing_interval: Annotated[
        float | None, typer.Option(min=0, help="Seconds between a watch's listings. 0: never.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only give the count and size.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Or just print the ingestion's id.")] = True,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Run a job for each file. Running it again does only what is new, changed or failed."""
    local_output = Path(output) if output and not is_uri(output) else None
    if local_output and (watch or not wait):
        raise Refusal(
            Code.INVALID_REQUEST,
            "A local --output is filled at the end, so it needs --wait and no --watch.",
        )
    request: dict[str, Any] = {
        "output": None if local_output else output,
        "formats": _format_names(formats) if formats else None,
        "include": include,
        "exclude": exclude,
        "watch": watch,
        "listing_interval": listing_interval,
        "dry_run": dry_run,
        "webhook_url": job.pop("webhook_url", None),  # called once, and not for each file
        "job": job,
        "subtitles": subtitles,
        "overwrite": overwrite and is_uri(output),  # `download` applies it to a local folder
    }
    with connect(data_dir) as client:
        if source.startswith("ing_") and not Path(source).exists():
            ingestion = client.ingestion(source)
        elif Path(source).is_dir() and dry_run:
            return local_folders.report_dry_run(Path(source), request, as_json)
        else:
            is_manifest = manifest or (
                source.lower().endswith(MANIFEST_ENDINGS) and not Path(source).is_dir()
            )
            uri = (
                source
                if is_uri(source)
                else local_folders.upload(client, Path(source), request, is_manifest)
            )
            request["manifest" if is_manifest else "source"] = uri
            if not is_uri(source):
                request["name"] = local_folders.as_text(Path(source).resolve().name)[:255]
            ingestion = client.ingest(**request)
        if not wait:
            return print_json(ingestion) if as_json else print(ingestion.id)
        ingestion = follow_ingestion(client, ingestion)
        are_all_written = True
        if local_output and not ingestion.dry_run:
            report = download(client, ingestion, local_output, overwrite)
            are_all_written = report_outputs(report, local_output)
        report_ingestion(client, ingestion, as_json)
    if ingestion.took_nothing:
        raise nothing_to_do(source, bool(ingestion.skips))
    has_succeeded = ingestion.status == "completed" and not ingestion.counts.failed
    raise typer.Exit(not (has_succeeded and are_all_written))


def pause(ingestion_id: str, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Start no more of an ingestion's jobs."""
    with connect(data_dir) as client:
        print_status(client.pause(ingestion_id), as_json)


def resume(ingestion_id: str, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Go on with a paused ingestion."""
    with connect(data_dir) as client:
        print_status(client.resume(ingestion_id), as_json)
