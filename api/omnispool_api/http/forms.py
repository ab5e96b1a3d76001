"""Reads multipart forms as they arrive, keeping fields in memory and streaming files to S3."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import NamedTuple

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import check_storable
from omnispool.schemas.requests import MAX_INPUTS
from omnispool.text import storable
from omnispool_api.http.bodies import body_chunks, body_too_large, declared_length
from omnispool_api.http.uploads import Upload, upload_too_large
from omnispool_api.services import Services

_MAX_PARTS = 200


@dataclass(frozen=True)
class _PartStart:
    name: str
    filename: str | None


class FileLimit(NamedTuple):
    """The most bytes that a form's files may total, and a function that makes the refusal."""

    size: int
    refusal: Callable[[int], Refusal]


def _malformed(reason: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"The multipart form {reason}.", status=400)


def _unescaped(filename: str) -> str:
    """Restores double quotes, which browsers and HTTP libraries send in a file name as %22."""
    return filename.replace("%22", '"')


class _PartEvents:
    """Turns the multipart parser's callbacks into events.

    Each part gives a `_PartStart`, then its content as chunks of bytes, and then None.
    """

    def __init__(self, boundary: bytes) -> None:
        self.complete = False
        self._events: list[_PartStart | bytes | None] = []
        self._header_name, self._header_value = bytearray(), bytearray()
        self._disposition = b""
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, at, to: self._header_name.extend(data[at:to]),
                "on_header_value": lambda data, at, to: self._header_value.extend(data[at:to]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._start_part,
                "on_part_data": lambda data, at, to: self._events.append(bytes(data[at:to])),
                "on_part_end": lambda: self._events.append(None),
                "on_end": lambda: setattr(self, "complete", True),
            },
        )

    def feed(self, chunk: bytes) -> list[_PartStart | bytes | None]:
        self._events = []
        self._parser.write(chunk)
        return self._events

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = bytes(self._header_value)
        self._header_name, self._header_value = bytearray(), bytearray()

    def _start_part(self) -> None:
        _, options = parse_options_header(self._disposition)
        self._disposition = b""
        name, filename = (
            storable(options[key].decode(errors="replace"))[:255] if key in options else None
            for key in (b"name", b"filename")
        )
        self._events.append(_PartStart(name or "", filename and _unescaped(filename)))


class UploadForm:
    """Reads one multipart form, uploading its files to S3.

    If `read` fails, or the uploads are not handed to a job, the caller must call `discard`.
    """

    def __init__(
        self,
        services: Services,
        owner: str,
        key_of: Callable[[int], str],  # gives the S3 key for the file with this index
        check_field: Callable[[str], None],
        limit: FileLimit | None = None,
    ) -> None:
        self.fields: dict[str, list[str]] = {}
        self.uploads: list[Upload] = []
        self._services = services
        self._owner, self._key_of = owner, key_of
        self._check_field = check_field
        usual = FileLimit(services.settings.max_upload_bytes, upload_too_large)
        self._max_file_bytes, self._too_large = limit or usual
        self._max_field_bytes = services.settings.max_body_bytes

    async def read(self, request: Request) -> None:
        """Fills `fields` and `uploads` from the request."""
        with self._services.uploads.reserve_buffers(self._owner, declared_length(request)):
            await self._read(request)

    async def _read(self, request: Request) -> None:
        name, value = "", bytearray()
        parts = field_bytes = 0
        async for event in self._events(request):
            if isinstance(event, _PartStart):
                name, value = event.name, bytearray()
                parts += 1
                if parts > _MAX_PARTS:
                    raise _malformed(f"has more than {_MAX_PARTS} parts")
                self._start(event)
            elif name == "file":
                await (self._finish_file() if event is None else self._write_file(event))
            elif event is None:
                self.fields.setdefault(name, []).append(_field_text(name, value))
            else:
                field_bytes += len(event)
                if field_bytes > self._max_field_bytes:
                    raise body_too_large(self._max_field_bytes)
                value += event

    async def discard(self) -> None:
        """Deletes whatever has been uploaded to S3."""
        for upload in self.uploads:
            await upload.discard()

    async def _events(self, request: Request) -> AsyncIterator[_PartStart | bytes | None]:
        _, options = parse_options_header(request.headers.get("Content-Type"))
        if not options.get(b"boundary"):
            raise _malformed("has no boundary. Let your HTTP library set the Content-Type")
        most, received = self._max_file_bytes + self._max_field_bytes, 0
        if declared_length(request) > most:
            raise self._too_large(self._max_file_bytes)
        try:
            parser = _PartEvents(options[b"boundary"])
            async for chunk in body_chunks(request, self._services.settings):
                received += len(chunk)
                if received > most:
                    raise self._too_large(self._max_file_bytes)
                for event in parser.feed(chunk):
                    yield event
        except FormParserError as error:
            raise _malformed(f"cannot be read: {error}") from None
        if not parser.complete:
            raise _malformed("ends before its closing boundary, so a file may be incomplete")

    def _start(self, part: _PartStart) -> None:
        if part.name != "file":
            self._check_field(part.name)
            return
        if len(self.uploads) == MAX_INPUTS:
            raise Refusal(Code.INVALID_REQUEST, f"At most {MAX_INPUTS} files a job.", param="file")
        if part.filename is None:
            message = "`file` came as text, not as a file. With curl, write: -F file=@talk.mp3"
            raise Refusal(Code.INVALID_REQUEST, message, param="file")
        key = self._key_of(len(self.uploads))
        self.uploads.append(Upload(self._services.uploads, self._owner, key, part.filename))

    async def _write_file(self, data: bytes) -> None:
        if sum(upload.size for upload in self.uploads) + len(data) > self._max_file_bytes:
            raise self._too_large(self._max_file_bytes)
        await self.uploads[-1].write(data)

    async def _finish_file(self) -> None:
        upload = self.uploads[-1]
        if not upload.size:
            message = f"The file {upload.input.filename!r} is empty (0 bytes)."
            raise Refusal(Code.EMPTY_FILE, message, param="file")
        await upload.finish()


def _field_text(name: str, value: bytearray) -> str:
    try:
        text = value.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(Code.INVALID_TEXT, f"`{name}` is not valid UTF-8.", param=name) from None
    check_storable(text, name)
    return text
