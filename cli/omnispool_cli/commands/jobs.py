"""The client's commands."""

import sys
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from omnispool.client import Client, is_uri
from omnispool.errors import Code, Refusal
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.jobs import Job
from omnispool_cli.commands import job_options as options
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, console, inert, print_json, print_table, say

JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's or an ingestion's.")]


class Format(StrEnum):
    txt = "txt"
    json = "json"
    srt = "srt"
    vtt = "vtt"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]


def submit(
    sources: Annotated[list[str], typer.Argument(metavar="FILE_OR_URI...")],
    task: options.Task = None,
    model: options.Model = None,
    language: options.Language = None,
    hint: options.Hint = None,
    audio_track: options.AudioTrack = None,
    channels: options.Channels = None,
    voice_detection: options.VoiceDetection = True,
    prompt: options.Prompt = None,
    system: options.System = None,
    json_schema: options.JsonSchema = None,
    max_tokens: options.MaxTokens = None,
    temperature: options.Temperature = None,
    seed: options.Seed = None,
    priority: options.Priority = None,
    timeout: options.Timeout = None,
    metadata: options.Metadata = None,
    webhook_url: options.WebhookUrl = None,
    wait: Annotated[bool, typer.Option(help="Or just print each job's id.")] = True,
    file_format: FormatOption = Format.txt,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Run a job for each file and print its text. With --prompt, one job over all of them."""
    fields = options.job_fields(locals())
    for source in sources:
        if not is_uri(source) and not Path(source).is_file():
            raise Refusal(Code.INPUT_NOT_FOUND, f"{source} is not a file.")
    groups = [sources] if prompt else [[source] for source in sources]
    failed = False
    with connect(data_dir) as client:
        submitted = []
        for group in groups:
            try:
                submitted.append(client.submit(*group, **fields))
            except (Refusal, OSError) as error:
                if len(groups) == 1 and isinstance(error, Refusal):
                    raise
                say(f"{group[0]} was not submitted: {error}", "red")
                failed = True
        for job in submitted:
            if not wait:
                print_json(job) if as_json else print(job.id)
                continue
            if len(groups) > 1 and not as_json:
                print(f"==> {inert(job.inputs[0].label)} <==", flush=True)
            failed |= not report(client, follow(client, job), file_format, as_json)
    raise typer.Exit(int(failed))


def follow(client: Client, job: Job) -> Job:
    """Show a progress bar until the job ends."""
    if not next((info.workers for info in client.models() if info.id == job.model), 0):
        say(f"No worker for {job.model} is ready yet; the job waits for one.", "yellow")
    label = TextColumn("{task.description}", markup=False)
    columns: list[Any] = [label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        row = bar.add_task(job.status, total=1)
        try:
            return client.wait(
                job.id,
                on_progress=lambda now: bar.update(
                    row, description=now.status, completed=now.progress
                ),
            )
        except KeyboardInterrupt:
            say(f"The job goes on. Fetch it with: omnispool result {job.id}")
            raise


def report(client: Client, job: Job, file_format: Format, as_json: bool) -> bool:
    """Print an ended job, and say whether it succeeded."""
    if as_json:
        print_json(job)
    elif job.result:
        text = client.result(job.id, file_format.value)
        print(inert(text) if sys.stdout.isatty() else text, end="", flush=True)
        for warning in job.result.warnings:
            say(f"Warning: {warning.message} ({warning.code})", "yellow")
    elif job.error:
        say(f"Job {job.id} failed: {job.error.message} ({job.error.code})", "red")
    else:
        say(f"Job {job.id} was {job.status}.", "red")
    return job.result is not None


def result(
    job_id: JobId,
    file_format: Annotated[
        Literal["txt", "json", "srt", "vtt", "jsonl", "csv"] | None,
        typer.Option("--format", help="jsonl and csv are for ingestions."),
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Print a job's result, waiting for it if need be; or all results of an ingestion."""
    if file_format and (file_format in ("jsonl", "csv")) != _is_ingestion(job_id):
        raise Refusal(Code.INVALID_REQUEST, "jsonl and csv are the formats of an ingestion, only.")
    with connect(data_dir) as client:
        if _is_ingestion(job_id):
            sys.stdout.buffer.writelines(
                client.export(job_id, "csv" if file_format == "csv" else "jsonl")
            )
            return
        job = client.get(job_id)
        job = job if job.ended else follow(client, job)
        raise typer.Exit(
            int(
                not report(
                    client, job, Format(file_format or ("json" if as_json else "txt")), False
                )
            )
        )


def jobs(
    status: Annotated[str | None, typer.Option(help="Such as queued or failed.")] = None,
    model: options.Model = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """List jobs, newest first."""
    with connect(data_dir) as client:
        found = list(islice(client.jobs(status=status, model=model, limit=min(limit, 1000)), limit))
    if as_json:
        print_json(found)
        return
    print_table(
        ["ID", "STATUS", "MODEL", "CREATED", "INPUT"],
        (
            (
                job.id,
                f"{job.status}: {job.error.code}" if job.error else job.status,
                job.model,
                f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
                ", ".join(item.label for item in job.inputs),
            )
            for job in found
        ),
    )


def _is_ingestion(identifier: str) -> bool:
    return identifier.startswith("ing_")


def print_status(job: Job | Ingestion, as_json: bool) -> None:
    print_json(job) if as_json else print(job.id, job.status)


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


def models(as_json: AsJson = False, data_dir: DataDir = None) -> None:
    """List the models, and how many workers are ready for each."""
    with connect(data_dir) as client:
        found = client.models()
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
