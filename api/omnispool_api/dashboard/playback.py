"""A job's inputs for the browser's player, passed through from S3 a range at a time."""

import mimetypes
import re
from collections.abc import Iterator

from anyio.to_thread import run_sync
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.results import Result
from omnispool.storage.uris import S3Uri
from omnispool_api.dashboard.sessions import SignedIn
from omnispool_api.jobs import lifecycle
from omnispool_api.services import AppServices

router = APIRouter()

_CHUNK_BYTES = 1024 * 1024
_SAFE_TYPE = re.compile(r"(audio|video)/[\w.-]+|image/(png|jpeg|gif|webp|bmp)")


def players(job: JobSummary, result: Result | None) -> list[tuple[int, str]]:
    """Returns the index and kind of each input that can be played.

    Only of a job that succeeded, or naming any object in a job would be a way to download it.
    """
    summaries = result.inputs if result else []
    return [(n, s.kind) for n, s in enumerate(summaries) if job.inputs[n].uri.startswith("s3://")]


def _byte_range(header: str, size: int) -> range | None:
    asked = re.fullmatch(r"bytes=(\d{0,18})-(\d{0,18})", header)
    if asked is None or not any(asked.groups()):
        return None
    if not asked[1]:
        return range(max(0, size - int(asked[2])), size)
    return range(int(asked[1]), min(size, int(asked[2] or size) + 1))


@router.get("/jobs/{job_id}/inputs/{index}")
async def play_input(
    services: AppServices, session: SignedIn, request: Request, job_id: str, index: int
) -> Response:
    """Serves an input, or the range of it that the browser asks for."""
    job = await lifecycle.read_job(services, session.key, job_id)
    if index not in dict(players(job, await services.results.outline(job))):
        raise Refusal(Code.NOT_FOUND, "This job has no such input to play.", status=404)
    uri = S3Uri.parse(job.inputs[index].uri)
    try:
        etag, size = await run_sync(services.objects.describe, uri)
    except (PermanentFault, TransientFault) as fault:
        raise Refusal(fault.code, fault.message, status=404) from None
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Security-Policy": "sandbox",
        "X-Content-Type-Options": "nosniff",
    }
    part = _byte_range(request.headers.get("Range", ""), size)
    if part is not None:
        if not part:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    wanted = part or range(size)

    def chunks() -> Iterator[bytes]:
        for offset in wanted[::_CHUNK_BYTES]:
            yield services.objects.read(
                uri, offset, min(_CHUNK_BYTES, wanted.stop - offset), etag
            ).data

    # The name is the user's, so it may only ever choose a type that cannot run a script.
    guess = mimetypes.guess_type(job.inputs[index].label)[0] or ""
    return StreamingResponse(
        chunks(),
        206 if part else 200,
        headers | {"Content-Length": str(len(wanted))},
        guess if _SAFE_TYPE.fullmatch(guess) else "application/octet-stream",
    )
