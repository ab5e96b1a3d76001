"""`omnispool ingest`, `omnispool pause` and `omnispool resume`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from omnispool.client import is_uri
from omnispool.errors import Code, Refusal
from omnispool.formats.table import FORMATS, find_format
from omnispool.ingestions.object_filter import MANIFEST_ENDINGS
from omnispool.schemas.ingestions import TABLE_FORMAT
from omnispool.text import comma_separated
from omnispool_cli import local_folders
from omnispool_cli.commands.flag_groups import with_flags
from omnispool_cli.commands.job_options import job_flags, read_json
from omnispool_cli.commands.subtitle_options import subtitle_flags
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.downloads import download
from omnispool_cli.local_manifests import holds_only_shards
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
    for name in set(names) - {TABLE_FORMAT}:
        find_format(name)
    return names


def _read_object(name: str, argument: str | None) -> Any:
    """Parses a flag's value, which is `a=1,b=2`, JSON, or the path of a JSON file."""
    if argument is None:
        return None
    if "=" not in argument or argument.lstrip().startswith("{"):
        return read_json(name, argument)
    return dict(pair.partition("=")[::2] for pair in comma_separated(argument))


def _seems_a_manifest(source: str) -> bool:
    if is_uri(source) or not Path(source).is_dir():
        return source.lower().endswith(MANIFEST_ENDINGS)
    return holds_only_shards(Path(source))


@with_flags(job=job_flags, subtitles=subtitle_flags)
def ingest(
    source: Annotated[
        str,
        typer.Argument(help="A folder, prefix, manifest or data set, or an ingestion's id."),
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
        typer.Option("--format", help=f"{', '.join(FORMATS)}, parquet; repeat for more."),
    ] = None,
    subtitles: dict[str, Any],
    include: Patterns = None,
    exclude: Patterns = None,
    manifest: Annotated[
        bool, typer.Option("--manifest", help="It is one, or a data set, whatever its name.")
    ] = False,
    columns: Annotated[
        str | None,
        typer.Option(help="Which column is which: media=audio,reference=sentence,id=utt, or JSON."),
    ] = None,
    templates: Annotated[
        bool, typer.Option("--templates", help="Put a row's value for {{column}} in prompts.")
    ] = False,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Take only so many, the same ones each time.")
    ] = None,
    clips: Annotated[
        str | None,
        typer.Option(help="Cut utterances: min_seconds=1,max_seconds=30,format=flac, or JSON."),
    ] = None,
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
        "columns": _read_object("columns", columns),
        "templates": templates or None,
        "sample": sample,
        "clips": _read_object("clips", clips),
        "watch": watch,
        "listing_interval": listing_interval,
        "dry_run": dry_run,
        # The webhook is called once for the whole ingestion, and not for each file's job.
        "webhook_url": job.pop("webhook_url", None),
        "job": job,
        "subtitles": subtitles,
        # The service overwrites only S3 outputs. For a local folder, `download` handles the flag.
        "overwrite": overwrite and is_uri(output),
    }
    request = {name: value for name, value in request.items() if value is not None}
    if clips is not None and not is_uri(output):
        raise Refusal(Code.INVALID_REQUEST, "--clips needs an s3:// prefix as --output.")
    is_manifest = manifest or columns is not None or _seems_a_manifest(source)
    with connect(data_dir) as client:
        if source.startswith("ing_") and not Path(source).exists():
            ingestion = client.ingestion(source)
        elif Path(source).is_dir() and dry_run and not is_manifest:
            return local_folders.report_dry_run(Path(source), request, as_json)
        else:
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
