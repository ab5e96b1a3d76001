"""The commands that submit, list, read and control jobs through the API."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args

import typer

from omnispool.client import is_uri
from omnispool.errors import Code, Refusal
from omnispool.formats.table import FORMATS, FormatName, check_format_suits
from omnispool.jobs.tasks import TASKS, decide_task
from omnispool.jobs.validation import parse_model
from omnispool.schemas.ingestions import ExportFormat, ExportRows
from omnispool.schemas.requests import JobOptions
from omnispool.text import clock
from omnispool_cli.commands.flag_groups import with_flags
from omnispool_cli.commands.job_options import job_flags
from omnispool_cli.commands.subtitle_options import subtitle_flags
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.reports import follow, follow_and_report, print_status, report
from omnispool_cli.terminal import (
    AsJson,
    print_json,
    print_note,
    print_table,
    without_control_characters,
)

_EXPORT_FORMATS = get_args(ExportFormat)
if TYPE_CHECKING:
    AnyFormat = str
else:
    AnyFormat = Literal[(*FORMATS, *_EXPORT_FORMATS)]

JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's or an ingestion's.")]


@with_flags(job=job_flags, subtitles=subtitle_flags)
def submit(
    sources: Annotated[list[str], typer.Argument(metavar="FILE_OR_URI...")],
    *,
    job: dict[str, Any],
    wait: Annotated[bool, typer.Option(help="Or just print each job's id.")] = True,
    file_format: Annotated[FormatName, typer.Option("--format", help="How to print it.")] = "txt",
    subtitles: dict[str, Any],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Run a job for each file and print its text. With --prompt, one job over all of them."""
    check_format_suits(file_format, parse_model(JobOptions, job))
    _check_can_be_printed(file_format)
    if file_format == "docx" and len(sources) > 1:
        raise Refusal(Code.INVALID_REQUEST, "For several documents, use: omnispool ingest")
    for source in sources:
        if not is_uri(source) and not Path(source).is_file():
            raise Refusal(Code.INPUT_NOT_FOUND, f"{source} is not a file.")
    task = decide_task(job)
    together = task in TASKS and TASKS[task].takes_several_inputs
    groups = [sources] if together else [[source] for source in sources]
    failed = False
    with connect(data_dir) as client:
        submitted = []
        for group in groups:
            try:
                submitted.append(client.submit(*group, **job))
            except (Refusal, OSError) as error:
                if len(groups) == 1 and isinstance(error, Refusal):
                    raise
                print_note(f"{group[0]} was not submitted: {error}", "red")
                failed = True
        for queued in submitted:
            if not wait:
                print_json(queued) if as_json else print(queued.id)
                continue
            if len(groups) > 1 and not as_json:
                print(f"==> {without_control_characters(queued.inputs[0].label)} <==", flush=True)
            failed |= not follow_and_report(client, queued, file_format, as_json, subtitles)
    raise typer.Exit(int(failed))


def _check_can_be_printed(file_format: str | None) -> None:
    if file_format in ("parquet", "docx") and sys.stdout.isatty():
        raise Refusal(Code.INVALID_REQUEST, f"{file_format} is not text. Add: > FILE.{file_format}")


@with_flags(subtitles=subtitle_flags)
def result(
    job_id: JobId,
    *,
    file_format: Annotated[
        AnyFormat | None,
        typer.Option("--format", help="jsonl, csv and parquet are for ingestions."),
    ] = None,
    rows: Annotated[ExportRows, typer.Option(help="What an ingestion has a row for.")] = "objects",
    subtitles: dict[str, Any],
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Print a job's result, waiting for it if need be; or all results of an ingestion."""
    if file_format and (file_format in _EXPORT_FORMATS) != _is_ingestion(job_id):
        message = "jsonl, csv and parquet are the formats of an ingestion, only."
        raise Refusal(Code.INVALID_REQUEST, message)
    _check_can_be_printed(file_format)
    with connect(data_dir) as client:
        if _is_ingestion(job_id):
            export_format = cast("ExportFormat", file_format or "jsonl")
            sys.stdout.buffer.writelines(client.export(job_id, export_format, rows))
            return
        job = client.get(job_id)
        job = job if job.ended else follow(client, job)
        wanted = file_format or ("json" if as_json else "txt")
        raise typer.Exit(not report(client, job, wanted, as_json=False, subtitles=subtitles))


def jobs(
    status: Annotated[str | None, typer.Option(help="Such as queued or failed.")] = None,
    model: Annotated[str | None, typer.Option(help="A name from `omnispool models`.")] = None,
    owner: Annotated[str | None, typer.Option(help="For admins. Default: all.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List jobs, newest first."""
    with connect(data_dir) as client:
        listed = client.jobs(status=status, model=model, owner=owner, limit=min(limit, 1000))
        found = list(islice(listed, limit))
    if as_json:
        print_json(found)
        return
    print_table(
        ["ID", "STATUS", "MODEL", "CREATED", "INPUT", "LENGTH"],
        (
            (
                job.id,
                f"{job.status}: {job.error.code}" if job.error else job.status,
                job.model,
                f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
                ", ".join(item.label for item in job.inputs),
                clock(job.duration) if job.duration else "",
            )
            for job in found
        ),
    )


def _is_ingestion(identifier: str) -> bool:
    return identifier.startswith("ing_")


def cancel(job_id: JobId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Stop a job or an ingestion."""
    with connect(data_dir) as client:
        print_status(
            (client.cancel_ingestion if _is_ingestion(job_id) else client.cancel)(job_id), as_json
        )


def retry(job_id: JobId, as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """Run again a failed or cancelled job, or those of an ingestion."""
    with connect(data_dir) as client:
        print_status(
            (client.retry_ingestion if _is_ingestion(job_id) else client.retry)(job_id), as_json
        )


def delete(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="Of jobs, ingestions or batches.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option(help="For admins: erase all of this owner's, with its keys.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Erase work with its uploads and results. What it has used is still counted."""
    if bool(ids) == bool(owner):
        message = "Give either ids, or --owner to erase all that an owner has."
        raise Refusal(Code.INVALID_REQUEST, message)
    with connect(data_dir) as client:
        if owner:
            is_done = client.delete_owner(owner).status == "erased"
            print_note(f"Erased {owner}." if is_done else f"The scheduler is erasing {owner}.")
        by_prefix = {"ing": client.delete_ingestion, "batch": client.delete_batch}
        for identifier in ids or []:
            by_prefix.get(identifier.partition("_")[0], client.delete)(identifier)
            print_note(f"Erased {identifier}.")


def models(
    whole_catalogue: Annotated[
        bool, typer.Option("--all", help="Also those not deployed.")
    ] = False,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List the deployed models, and how many workers are ready for each."""
    with connect(data_dir) as client:
        found = client.models(whole_catalogue)
    if as_json:
        print_json(found)
        return
    print_table(
        ["MODEL", "WORKERS", "TASKS", "TAKES", "DEFAULT FOR"],
        (
            (
                info.id,
                info.workers,
                ", ".join(info.tasks),
                ", ".join(info.modalities),
                ", ".join(info.default_for),
            )
            for info in found
        ),
    )
