"""Fetching a URL into a file, within the limits on size, time and rate."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import httpx
from urllib3.response import ContentDecoder, DeflateDecoder, GzipDecoder

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.net.outbound import guarded_request
from omnispool.net.transfers import TransferStalled, TransferTooSlow, at_least_rate
from omnispool.settings import Settings
from omnispool.storage.uris import without_secrets
from omnispool_worker.pipeline.disk_room import DownloadRoom

_CHUNK_BYTES = 256 * 1024
_MAX_ENCODINGS = 5
_SIGNATURE = re.compile(r"(?i)[?&][\w-]*(signature|sig|token|expires?|hmac|policy)=")
# Use urllib3's decoders, since httpx's cannot limit their output, which invites zip bombs.
_INFLATERS = {"gzip": GzipDecoder, "x-gzip": GzipDecoder, "deflate": DeflateDecoder}
# Decompression has its own small thread pool, since a remote server can make it very costly.
_inflating = ThreadPoolExecutor(2, "inflate")


def too_large(name: str, limit: int, setting: str) -> PermanentFault:
    message = f"{name} is larger than the limit of {limit} bytes (OMNISPOOL_{setting})."
    return PermanentFault(Code.FILE_TOO_LARGE, message)


async def download(
    url: str, file: IO[bytes], settings: Settings, room: DownloadRoom | None
) -> None:
    """Writes the URL's decompressed content to the file, or raises a fault with the cause."""
    name, seconds = without_secrets(url), settings.max_download_seconds
    try:
        async with asyncio.timeout(seconds):
            await _download(url, name, file, settings, room)
    except TimeoutError:
        message = f"{name} took more than {seconds:g} s (OMNISPOOL_MAX_DOWNLOAD_SECONDS)."
        raise PermanentFault(Code.FETCH_FAILED, message) from None
    except TransferTooSlow as slowness:
        raise PermanentFault(Code.FETCH_FAILED, f"{name} {slowness}.") from None
    except TransferStalled as stall:
        raise TransientFault(Code.FETCH_FAILED, f"{name} {stall}.") from None
    except zlib.error as error:
        message = f"{name} is not compressed as its Content-Encoding says ({error})."
        raise TransientFault(Code.FETCH_FAILED, message) from None
    except OSError as error:
        message = f"{name} could not be saved in the worker's TMPDIR: {error.strerror}."
        raise TransientFault(Code.FETCH_FAILED, message) from None


async def _download(
    url: str, name: str, file: IO[bytes], settings: Settings, room: DownloadRoom | None
) -> None:
    limit = settings.max_download_bytes
    headers = {"Accept": "*/*", "Accept-Encoding": "identity"}
    request = guarded_request(
        "GET",
        url,
        settings.allowed_networks,
        headers,
        header_seconds=settings.transfer_stall_seconds,
    )
    async with request as response:
        _check_status(response, url, name)
        declared = response.headers.get("Content-Length", "")
        if declared.isdecimal() and int(declared) > limit:
            raise too_large(name, limit, "MAX_DOWNLOAD_BYTES")
        if room and declared.isdecimal():
            await room.expect(int(declared))
        chunks = _limited(at_least_rate(response.aiter_raw(), settings), name, limit)
        for inflater in _inflaters(response, name):
            chunks = _limited(_inflated(chunks, inflater, name), name, limit)
        async for chunk in chunks:
            if room:
                await room.use(len(chunk))
            await asyncio.to_thread(file.write, chunk)
    file.flush()


def _inflaters(response: httpx.Response, name: str) -> list[ContentDecoder]:
    """Returns decoders for the response's Content-Encoding, outermost first.

    Unknown encodings are ignored, since object stores return whatever an uploader put there.
    """
    encodings = response.headers.get_list("Content-Encoding", split_commas=True)
    known = [encoding.lower() for encoding in encodings if encoding.lower() in _INFLATERS]
    if len(known) > _MAX_ENCODINGS:
        message = f"{name} is compressed more than {_MAX_ENCODINGS} times over."
        raise PermanentFault(Code.FETCH_FAILED, message)
    return [_INFLATERS[encoding]() for encoding in reversed(known)]


async def _inflated(
    chunks: AsyncIterator[bytes], inflater: ContentDecoder, name: str
) -> AsyncIterator[bytes]:
    read = written = 0
    async for chunk in chunks:
        read += len(chunk)
        while chunk or inflater.has_unconsumed_tail:
            inflating = _inflating.submit(inflater.decompress, chunk, _CHUNK_BYTES)
            inflated, chunk = await asyncio.wrap_future(inflating), b""
            written += len(inflated)
            yield inflated
        # A stream of empty blocks costs time and memory, but never reaches the limit on output.
        if read > 2 * written + _CHUNK_BYTES:
            message = f"{name} holds compressed data that inflates to almost nothing."
            raise PermanentFault(Code.FETCH_FAILED, message)
    yield inflater.flush()


async def _limited(chunks: AsyncIterator[bytes], name: str, limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise too_large(name, limit, "MAX_DOWNLOAD_BYTES")
        yield chunk


def _check_status(response: httpx.Response, url: str, name: str) -> None:
    status = response.status_code
    message = f"{name} answered {status} {httpx.codes.get_reason_phrase(status)}."
    if status in (404, 410):
        raise PermanentFault(Code.INPUT_NOT_FOUND, message)
    if status in (401, 403):
        advice = (
            "Its signature may have expired."
            if _SIGNATURE.search(url)
            else "It is not public. Use a signed URL, or put the file in S3."
        )
        raise PermanentFault(Code.INPUT_FORBIDDEN, f"{message} {advice}")
    if status in (408, 425, 429) or status >= 500:
        raise TransientFault(Code.FETCH_FAILED, message)
    if status != 200:
        raise PermanentFault(Code.FETCH_FAILED, message)
