"""Following a job or an ingestion in the terminal, and printing how it ended."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rich.filesize import decimal
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)

from omnispool.client import Client
from omnispool.errors import Code, JobDidNotSucceed, Refusal
from omnispool.schemas.ingestions import Ingestion, ObjectOutcome, Skip
from omnispool.schemas.jobs import Job, JobProgress
from omnispool.schemas.results import Notice, QuestionAnswer, Segment
from omnispool.text import clock, counted, join_phrases
from omnispool_cli.output_folder import OutputReport
from omnispool_cli.terminal import (
    console,
    print_error,
    print_json,
    print_note,
    without_control_characters,
)

_FAILURES_SHOWN = 10
_WARNINGS_SHOWN = 10
# Warnings are looked for in only this many objects of an ingestion's export. Reading it all would
# download every transcript.
_OBJECTS_SEARCHED = 5000
_NOTE_SECONDS = 10


@contextmanager
def _progress_bar(client: Client, job: Job) -> Iterator[Progress]:
    ready = {info.id for info in client.models() if info.workers}
    for model in dict.fromkeys([job.model, *job.later_models]):
        if model not in ready:
            print_note(f"No worker for {model} is ready yet; the job waits for one.", "yellow")
    label = TextColumn("{task.description}", markup=False)
    columns: list[Any] = [label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar:
        bar.add_task(job.status, total=1)
        try:
            yield bar
        except KeyboardInterrupt:
            print_note(f"The job goes on. Fetch it with: omnispool result {job.id}")
            raise


def _show(bar: Progress, now: Job | JobProgress) -> None:
    bar.update(bar.task_ids[0], description=now.status, completed=now.progress)


def _print_text(text: str) -> None:
    print(without_control_characters(text) if sys.stdout.isatty() else text, end="", flush=True)


def follow(client: Client, job: Job) -> Job:
    """Shows a progress bar until the job ends."""
    with _progress_bar(client, job) as bar:
        return client.wait(job.id, on_progress=partial(_show, bar))


def follow_and_report(
    client: Client, job: Job, file_format: str, as_json: bool, subtitles: dict[str, Any]
) -> bool:
    """Prints a job's result, and says whether the job succeeded.

    A transcript in plain text is printed as it comes, and any other result once the job has ended.
    """
    if as_json or file_format != "txt" or job.task == "ask" or job.script:
        return report(client, follow(client, job), file_format, as_json, subtitles)
    # Speakers' names are known only at the end. Until then, such a job's text is only a preview on
    # standard error.
    is_final = not (job.speakers or job.speaker_names)
    latest: Segment | None = None

    def begin_again() -> None:
        nonlocal latest
        _print_text("\n" if latest else "")
        print_note("The input has changed, so the text above is void and comes again.", "yellow")
        latest = None

    with _progress_bar(client, job) as bar, suppress(JobDidNotSucceed):
        for segment in client.stream(job.id, partial(_show, bar), begin_again):
            if is_final:
                if console.is_terminal:
                    bar.stop()  # the bar would be drawn over the unfinished line
                _print_text(_continuation(latest, segment))
                latest = segment
            elif console.is_terminal:
                print_note(segment.text, "dim")
    _print_text("\n" if latest else "")
    return report(client, client.wait(job.id), None if is_final else "txt", as_json=False)


def _continuation(latest: Segment | None, segment: Segment) -> str:
    """Returns the text to print for `segment` after `latest`, joined as in a result's `text`."""
    if latest and latest.label == segment.label:
        return join_phrases([latest.text, segment.text])[len(latest.text.strip()) :]
    label = "" if segment.label is None else f"[{segment.label}] "
    return ("\n" if latest else "") + label + segment.text.strip()


def report(
    client: Client,
    job: Job,
    file_format: str | None,
    as_json: bool,
    subtitles: dict[str, Any] | None = None,
) -> bool:
    """Prints a job that has ended, and says whether it succeeded.

    If `file_format` is None, the text has been printed already and is left out.
    """
    if as_json:
        print_json(job)
    elif job.result:
        if file_format == "docx":
            sys.stdout.buffer.write(client.result_file(job.id, file_format))
        elif file_format:
            _print_text(client.result(job.id, file_format, **subtitles or {}))
        if file_format in (None, "txt"):
            _print_answers(job.result.answers or {})
        for warning in job.result.warnings:
            print_note(f"Warning: {warning.message} ({warning.code})", "yellow")
    elif job.error:
        print_note(f"Job {job.id} failed: {job.error.message} ({job.error.code})", "red")
    else:
        print_note(f"Job {job.id} was {job.status}.", "red")
    return job.result is not None


def _print_answers(answers: dict[str, QuestionAnswer]) -> None:
    for name, answer in answers.items():
        if answer.text is not None:  # a question that failed is among the job's warnings
            _print_text(f"\n== {name} ==\n{answer.text}\n")
        for warning in answer.warnings:
            print_note(f"Warning: {warning.message} ({warning.code})", "yellow")


def print_status(job: Job | Ingestion, as_json: bool) -> None:
    print_json(job) if as_json else print(job.id, job.status)


def _tally(ingestion: Ingestion) -> str:
    to_do = ingestion.chosen.objects - ingestion.counts.failed if ingestion.dry_run else 0
    counts = [("to do", to_do), *ingestion.counts]
    return ", ".join(f"{count} {name}" for name, count in counts if count) or "nothing found"


def estimate_in_words(ingestion: Ingestion) -> str:
    estimate = ingestion.estimate
    if estimate is None:
        return ""
    hours = f"{estimate.hours:,.0f}" if estimate.hours >= 100 else f"{estimate.hours:.3g}"
    so_far = " so far" if ingestion.listing else " in all" if ingestion.sample else ""
    text = f"About {hours} hours of media{so_far}"
    if estimate.seconds_left and not ingestion.ended:
        text += f", {clock(estimate.seconds_left)} left"
    if estimate.seconds_for_the_rest is not None and ingestion.ended:
        text += (
            f". At this rate, all but the sample would take {clock(estimate.seconds_for_the_rest)}"
        )
    return f"{text}."


def follow_ingestion(client: Client, ingestion: Ingestion) -> Ingestion:
    """Shows a progress bar until the ingestion ends."""
    columns: list[Any] = [
        BarColumn(20),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
    ]
    noted = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        row = bar.add_task("listing", total=None)
        setback: Notice | None = None
        paused_because: Notice | None = None

        def show(now: Ingestion) -> None:
            nonlocal noted, setback, paused_because
            if now.setback and now.setback != setback:
                print_note(f"Held up: {now.setback.message} It is tried again.", "yellow")
            if now.paused_because and now.paused_because != paused_because:
                print_note(f"Paused: {now.paused_because.message}", "yellow")
            setback, paused_because = now.setback, now.paused_because
            done = now.counts.succeeded + now.counts.failed + now.counts.cancelled
            state = "paused, " if now.status == "paused" else ""
            if now.listing and not now.watch:
                state += "listing, "
            text = f"{state}{_tally(now)}, {bar.tasks[0].speed or 0:.1f}/s"
            text += f". {estimate_in_words(now)}" if now.estimate else ""
            bar.update(row, completed=done, total=now.chosen.objects, description=text)
            if not console.is_terminal and time.monotonic() - noted > _NOTE_SECONDS:
                noted = time.monotonic()
                print_note(text)

        try:
            print_note(f"Following {ingestion.id}. Ctrl-C only detaches.")
            return client.wait_for_ingestion(ingestion.id, on_progress=show)
        except KeyboardInterrupt:
            print_note(f"It goes on. To follow it again: omnispool ingest {ingestion.id}")
            raise


def print_dry_run(objects: int, size: int) -> None:
    print(f"Would do {objects} file(s), {decimal(size)}.")


def print_skips(skips: list[Skip]) -> None:
    for skip in skips:
        such_as = "" if skip.count == 1 else "such as "
        example = f" ({such_as}{skip.example})" if skip.example else ""
        print_note(f"Skipped {counted(skip.count, 'file')}{example}: {skip.message}")


def nothing_to_do(source: str, has_skipped: bool) -> Refusal:
    """Returns the error for a source in which no file was taken."""
    cause = "every file in it was skipped" if has_skipped else "it has no file"
    return Refusal(Code.INPUT_NOT_FOUND, f"There is nothing to do in {source}: {cause}.")


def report_outputs(outputs: OutputReport, folder: Path) -> bool:
    """Prints what became of a local folder's outputs, and says whether none failed."""
    print_note(f"Wrote {outputs.written} file(s) to {folder}")
    for path in outputs.corrected[:_FAILURES_SHOWN]:
        print_note(f"Kept {path}, which has been changed and has no new result.")
    if len(outputs.corrected) > _FAILURES_SHOWN:
        print_note(f"Kept {len(outputs.corrected) - _FAILURES_SHOWN} more like these.")
    # List every conflicting file, since the user cannot find out elsewhere which files
    # `--overwrite` would replace.
    for path in outputs.conflicting:
        reason = "omnispool did not write it, or it has changed since"
        print_note(f"Failed: {path} was not replaced: {reason}. ({Code.OUTPUT_EXISTS})", "red")
    if outputs.conflicting:
        print_note("Move such files away, or add --overwrite to replace all that differ.", "red")
    for path, reason in outputs.unwritable:
        print_note(f"Failed: {path} was not written: {reason}. ({Code.OUTPUT_FAILED})", "red")
    return not (outputs.conflicting or outputs.unwritable)


def print_failures(client: Client, ingestion: Ingestion) -> None:
    """Prints the first errors of an ingestion's objects.

    A job that was erased after it succeeded is exported as failed. Those are skipped, so that they
    do not crowd out the real failures.
    """
    errors = (
        each.error for each in client.outcomes(ingestion.id) if each.error and not each.repeated
    )
    not_erased = (error for error in errors if error.code != Code.JOB_ERASED)
    wanted = min(_FAILURES_SHOWN, ingestion.counts.failed)
    shown = list(islice(not_erased, wanted))
    for error in shown:
        print_note(f"Failed: {error.message} ({error.code})", "red")
    if len(shown) < wanted:
        erased = ingestion.counts.failed - len(shown)
        print_note(f"Failed: {erased} job(s) have been erased. ({Code.JOB_ERASED})", "red")


def _warning_lines(outcome: ObjectOutcome) -> Iterator[str]:
    """Yields a line for the first warning of each code, since a long recording may have many."""
    of_answers = [each for answer in (outcome.answers or {}).values() for each in answer.warnings]
    first_of_code: dict[str, str] = {}
    for warning in [*outcome.warnings, *of_answers]:
        first_of_code.setdefault(warning.code, warning.message)
    for code, message in first_of_code.items():
        yield f"Warning for {outcome.path or outcome.uri}: {message} ({code})"


def _print_warnings(client: Client, ingestion: Ingestion) -> None:
    for code, count in ingestion.warnings.items():
        print_note(f"{counted(count, 'file')} with the warning {code}", "yellow")
    outcomes = islice(client.outcomes(ingestion.id), _OBJECTS_SEARCHED)
    lines = chain.from_iterable(map(_warning_lines, outcomes))
    shown = list(islice(lines, _WARNINGS_SHOWN))
    for line in shown:
        print_note(line, "yellow")
    if len(shown) == _WARNINGS_SHOWN or len(shown) < sum(ingestion.warnings.values()):
        print_note(f"For every file's warnings: omnispool result {ingestion.id} --format jsonl")


def report_ingestion(client: Client, ingestion: Ingestion, as_json: bool) -> None:
    """Prints an ended ingestion's counts, and its first warnings and failures."""
    if as_json:
        print_json(ingestion)
        return
    if ingestion.dry_run:
        print_dry_run(ingestion.chosen.objects, ingestion.chosen.bytes)
    print(f"{ingestion.id} {ingestion.status}: {_tally(ingestion)}")
    if scores := ingestion.scores:
        rows = counted(scores.rows, "row")
        print(f"Word errors {scores.wer:.2%}, character errors {scores.cer:.2%}, in {rows}")
    if ingestion.estimate:
        print_note(estimate_in_words(ingestion))
    print_skips(ingestion.skips)
    # `ingestion.warnings` leaves out the objects that an earlier ingestion processed. Without an
    # output in S3 the user gets those results again, in a local folder or the export, and so should
    # see their warnings again too.
    gives_earlier_results = "done_already" in ingestion.skipped_because and not ingestion.output
    if ingestion.warnings or (gives_earlier_results and not ingestion.dry_run):
        _print_warnings(client, ingestion)
    if ingestion.error:
        print_error(ingestion.error)
    if ingestion.counts.failed:
        print_failures(client, ingestion)
    if ingestion.files:
        print_note(f"Wrote {counted(len(ingestion.files), 'file')}, from {ingestion.files[0]} on")
    if ingestion.answers:
        print_note(f"The table of answers is at {ingestion.answers}")
    if ingestion.summary:
        print_note(f"The summary is at {ingestion.summary}")
    elif not (ingestion.dry_run or ingestion.took_nothing):
        print_note(f"For all results in one file: omnispool result {ingestion.id} --format csv")
