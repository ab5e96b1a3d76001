"""Writing an ended OpenAI batch's output and error files, from its jobs' committed results."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from sqlalchemy import Row

from omnispool.errors import Code
from omnispool.ids import new_id
from omnispool.ingestions.spec import IngestionSpec, digest_of
from omnispool.openai.batches import BatchState, LinePlace
from omnispool.openai.calls import OUR_FAULTS
from omnispool.openai.completions import render_completion
from omnispool.openai.transcriptions import render_reply
from omnispool.schemas.batches import BatchUsage
from omnispool.schemas.results import Usage
from omnispool.storage.uris import file_key
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.ingestions import batch_files as store
from omnispool.store.ingestions.batch_files import Content
from omnispool.store.jobs.results import load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.rendering import render


def write_result_files(context: IngestionContext, spec: IngestionSpec) -> None:
    """Writes the batch's output and error files, unless they are up to date.

    Each line of the input appears once, in one of the two. The files are recorded only after they
    are stored, so a crash in between only causes them to be written again.
    """
    batch = store.state_to_write(context.database, spec)
    if batch is None:
        return
    with _new_contents(context, spec, batch) as (contents, usage):
        batch.usage = BatchUsage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            total_tokens=usage.prompt_tokens + usage.completion_tokens,
            input_tokens_details={"cached_tokens": usage.cached_tokens},
        )
        with_lines = {kind: content for kind, content in contents.items() if content.size}
        store.note_files(context.database, spec, with_lines, batch)


def write_withdrawn_files(context: IngestionContext) -> None:
    """Rewrites the result files that were withdrawn because one of their jobs was erased."""
    for spec in store.batches_with_withdrawn_files(context.database):
        context.run_stage(_rewrite, spec)


def _rewrite(context: IngestionContext, spec: IngestionSpec) -> bool:
    assert spec.batch
    with _new_contents(context, spec, spec.batch) as (contents, _):
        store.restore_files(context.database, spec, contents, spec.batch)
    return False


@contextmanager
def _new_contents(
    context: IngestionContext, spec: IngestionSpec, batch: BatchState
) -> Iterator[tuple[dict[str, Content], Usage]]:
    """Stores new content for both result files, and yields it with the batch's token usage.

    On exit both S3 objects are queued for cleanup. The cleanup deletes an object only if the caller
    has not recorded it as a file's content.
    """
    contents: dict[str, Content] = {}
    usage = Usage()
    try:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            for lines in store.ended_lines(context.database, spec):
                succeeded = [line.job_id for line in lines if line.state == "succeeded"]
                results = load_results(context.database, succeeded)
                for line in lines:
                    if result_json := results.get(line.job_id):
                        body = _body(batch, line, result_json)
                        _write(output, spec, line, _response(line, 200, body), None)
                        usage += Usage.model_validate(json.loads(result_json).get("usage", {}))
                    else:
                        _write(errors, spec, line, *_failure(batch, line))
            for kind, file in zip(store.KINDS, (output, errors), strict=True):
                contents[kind] = Content(new_id("file"), file.tell())
                context.objects.put_large(file_key(contents[kind].id), file)
        yield contents, usage
    finally:
        with context.database.transaction() as connection:
            add_cleanups(connection, [file_key(content.id) for content in contents.values()])


def _body(batch: BatchState, line: Row[Any], result_json: str) -> Any:
    if batch.endpoint == "/v1/chat/completions":
        return json.loads(render(render_completion, result_json, line.job_id))
    task = "translate" if batch.endpoint == "/v1/audio/translations" else "transcribe"
    form = LinePlace.model_validate_json(line.fields).response_format
    return json.loads(render(render_reply, result_json, task, form, bool(line.wants_words)))


def _response(line: Row[Any], status: int, body: Any) -> dict[str, Any]:
    return {"status_code": status, "request_id": line.job_id or "", "body": body}


def _failure(batch: BatchState, line: Row[Any]) -> tuple[dict[str, Any] | None, dict[str, str]]:
    """Returns a line's `response` and `error`. A cancelled or erased line has no response."""
    if line.state == "succeeded" or line.error_code == Code.JOB_ERASED:
        return None, {"code": Code.JOB_ERASED, "message": "Its job has been erased."}
    if not line.error_code and batch.has_expired:
        return None, {
            "code": Code.BATCH_EXPIRED,
            "message": "The batch expired before it was done.",
        }
    if not line.error_code:
        return None, {"code": Code.BATCH_CANCELLED, "message": "It was cancelled."}
    error = {"code": line.error_code, "message": line.error_message}
    is_ours = line.error_code in OUR_FAULTS
    kind = {"type": "server_error" if is_ours else "invalid_request_error", "param": None}
    return _response(line, 500 if is_ours else 400, {"error": error | kind}), error


def _write(file: IO[bytes], spec: IngestionSpec, line: Row[Any], response: Any, error: Any) -> None:
    request_id = f"batch_req_{digest_of(spec.id, line.line).hex}"
    entry = {"id": request_id, "custom_id": line.name or None, "response": response, "error": error}
    # The JSON is kept ASCII, since many readers also end a line at characters such as U+2028.
    file.write(json.dumps(entry).encode() + b"\n")
