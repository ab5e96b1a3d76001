"""Opening a file by its content, and finding what it holds."""

from dataclasses import dataclass
from typing import Literal

import av
import av.logging
from av.stream import Disposition

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Notice, WarningCode
from omnispool.telephony import HEADERLESS_FORMATS, HeaderlessFormat
from omnispool.text import counted
from omnispool_worker.media.audio.wav import WavLength, dialogic_header, wav_length
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.joined_files import declared_end, starts_media
from omnispool_worker.media.signatures import HEAD_BYTES, START_OF_MEDIA, other_kind_of_file
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange

# Self-contained formats only: a playlist (hls, concat, dash) would open other files.
_IMAGE_FORMATS = "png_pipe jpeg_pipe webp_pipe bmp_pipe tiff_pipe gif_pipe ppm_pipe j2k_pipe"
_STREAM_FORMATS = (
    "wav w64 aiff caf au voc nistsphere flac wv ape tta dsf mp3 aac loas ac3 eac3 dts truehd ogg "
    "amr dss mpc mpc8 mov matroska asf avi flv mpegts mpeg mxf rm nut dv wtv gif apng h264 hevc "
    "ivf mpegvideo yuv4mpegpipe"
)
_ALLOWED_FORMATS = ",".join(f"{_IMAGE_FORMATS} {_STREAM_FORMATS}".split())
_MEDIA_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3", b"caff")

# A still photo may have this many times the pixels of a video's frame: phones take 50 megapixels.
IMAGE_PIXEL_FACTOR = 4
# No real stream is this thin, so a header that implies it is simply wrong.
_MIN_BITS_PER_SECOND = 50
_PLAUSIBLE_BITS_PER_SECOND = 4000


@dataclass(frozen=True)
class MediaLimits:
    """Holds the operator's limits on one file."""

    max_seconds: float
    max_frame_pixels: int


@dataclass(frozen=True)
class MediaName:
    """Holds what a file is called."""

    label: str  # for messages
    extension: str = ""  # in lower case. It counts only where the content tells nothing.

    def __str__(self) -> str:
        return self.label


class Media:
    """Represents an open file, or the first of several that were joined end to end."""

    def __init__(
        self, whole: BlockFile, name: MediaName, limits: MediaLimits, wanted: TimeRange = WHOLE_FILE
    ) -> None:
        self.whole, self.name, self.limits, self.wanted = whole, name, limits, wanted
        self.notices: list[Notice] = []
        if not wanted.is_whole:
            whole.expect_jumps()
        if not whole.size:
            raise self.fault(Code.EMPTY_FILE, "is empty (0 bytes).")
        self.declared_end = declared_end(whole, sparingly=not wanted.is_whole) or 0
        is_joined = self.declared_end and starts_media(whole, self.declared_end)
        self.size = self.declared_end if is_joined else whole.size
        self.file = whole.part(0, self.size)
        self._being_read = (0, self.file)  # the latest range to be opened, and where it starts
        self.wav: WavLength | None = wav_length(self.file, self.size)
        self.container, log = self._open()
        # FFmpeg tells these two things only in its log.
        self.oversized = "exceeds specified max pixel count" in log
        self._length_is_a_guess = "Estimating duration from bitrate" in log
        self.origin = (self.container.start_time or 0) / av.time_base

    def reopened(self, wanted: TimeRange | None = None) -> "Media":
        """Opens the same file again, with a position and warnings of its own."""
        return Media(self.whole, self.name, self.limits, wanted or self.wanted)

    def rewind(self) -> None:
        """Goes back to the file's start. Its streams are new objects afterwards."""
        fresh = self.reopened()
        self.file, self.container, self._being_read = fresh.file, fresh.container, fresh._being_read

    def open_range(self, start: int, end: int | None = None) -> "Media":
        """Opens some of the bytes as a file of their own, whose warnings are added to ours."""
        media = Media(self.whole.part(start, end), MediaName(self.name.label), self.limits)
        media.notices = self.notices
        self._being_read = (start, media.file)
        return media

    def _open(self) -> tuple[av.container.InputContainer, str]:
        head = self.file.read_at(0, HEAD_BYTES)
        headerless = HEADERLESS_FORMATS.get(self.name.extension)
        if headerless and (START_OF_MEDIA.match(head) or other_kind_of_file(head)):
            headerless = None
        options = {"ignore_length": "1"} if self.wav and self.wav.understated else {}
        try:
            container, log = self._open_as(None, options)
        except av.FFmpegError as error:
            if headerless is None:
                raise self._cannot_open(head, error) from None
            return self._open_headerless(headerless)
        # Bare samples often look a little like MP3, and like other formats that have no header.
        if headerless and "detected only with low score" in log:
            return self._open_headerless(headerless)
        return container, log

    def _open_as(
        self, demuxer: str | None, options: dict[str, str]
    ) -> tuple[av.container.InputContainer, str]:
        options = options | {
            "format_whitelist": demuxer or _ALLOWED_FORMATS,
            "protocol_whitelist": "none",
            "max_pixels": str(self.limits.max_frame_pixels * IMAGE_PIXEL_FACTOR),
        }
        self.file.seek(0)
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as entries:
                container = av.open(
                    self.file, "r", demuxer, options=options, metadata_errors="ignore"
                )
        finally:
            av.logging.set_level(None)
        return container, "".join(message for _, _, message in entries)

    def _open_headerless(self, form: HeaderlessFormat) -> tuple[av.container.InputContainer, str]:
        self.warn(
            WarningCode.FORMAT_ASSUMED,
            f"has no header. Because it is called .{self.name.extension}, it was read as "
            f"{form.description}, mono, at {form.sample_rate} Hz.",
        )
        if form.demuxer == "vox":
            self.file = self.file.part(0, header=dialogic_header(self.size, form.sample_rate))
            self._being_read = (0, self.file)
            return self._open_as("wav", {})
        return self._open_as(form.demuxer, {"sample_rate": str(form.sample_rate)})

    def _cannot_open(self, head: bytes, error: av.FFmpegError) -> PermanentFault:
        if head[4:8] == b"ftyp":
            return self.fault(
                Code.UNREADABLE_MEDIA,
                "is an MP4 or MOV whose index is missing or broken, as when a recording or a copy "
                "was cut off. Copy or export it again.",
            )
        if head.startswith(_MEDIA_SIGNATURES):
            return self.fault(Code.UNREADABLE_MEDIA, f"has a broken header ({error.strerror}).")
        return self.fault(
            Code.NOT_MEDIA,
            other_kind_of_file(head)
            or "is not audio, video or an image in a supported format. If it is raw audio with no "
            "header, save it as WAV, or give it its telephone format's extension, such as .ulaw.",
        )

    def fault(self, code: Code, predicate: str) -> PermanentFault:
        """Returns an error whose message starts with the file's name."""
        return PermanentFault(code, f"{self.name} {predicate}")

    def warn(self, code: WarningCode, predicate: str) -> None:
        """Adds a warning whose message starts with the file's name."""
        self.notices.append(Notice(code=code, message=f"{self.name} {predicate}"))

    def warn_unread(self, size: int, seconds: float, reason: str) -> None:
        """Warns that this many bytes were left, when reading had got to this time."""
        self.warn(
            WarningCode.UNREAD_MEDIA,
            f"was not all read: {size / self.whole.size:.0%} of it, after {seconds:.1f} s, "
            f"{reason}",
        )

    @property
    def video(self) -> av.VideoStream | None:
        """Gives the main video stream. Cover art is not one."""
        real = [
            s for s in self.container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        return min(real, key=lambda s: Disposition.default not in s.disposition, default=None)

    @property
    def kind(self) -> Literal["audio", "video", "image"]:
        """Says whether the file is audio, a video or a still image."""
        if self.video is None:
            return "audio"
        is_still = self.video.frames == 1 and not self.container.streams.audio
        return "image" if is_still or self.container.format.name.endswith("_pipe") else "video"

    def audio_tracks(self, wanted: int | None) -> list[int]:
        """Returns the tracks that could be read, the best first."""
        tracks = self.container.streams.audio
        if wanted is not None and tracks and wanted >= len(tracks):
            how_many = counted(len(tracks), "audio track")
            predicate = f"has {how_many}, counted from 0, and so no track {wanted}."
            raise self.fault(Code.NO_SUCH_TRACK, predicate)
        asked = [index for index in range(len(tracks)) if wanted in (None, index)]
        decodable = [index for index in asked if tracks[index].codec_context is not None]
        if asked and not decodable:
            raise self.fault(Code.UNREADABLE_MEDIA, "has audio in a codec that cannot be decoded.")
        return sorted(decodable, key=lambda i: Disposition.default not in tracks[i].disposition)

    def note_other_tracks(self, track: int, also_read: set[int]) -> None:
        """Warns of audio tracks that are neither this one nor have one of these stream ids."""
        tracks = self.container.streams.audio
        if any(index != track and other.id not in also_read for index, other in enumerate(tracks)):
            self.warn(
                WarningCode.OTHER_TRACKS,
                f"has {len(tracks)} audio tracks, and only track {track} was used. Choose another "
                "with `audio_track`.",
            )

    def declared_seconds(self, stream: av.stream.Stream | None = None) -> float | None:
        """Returns where the header says that a stream or the file ends, if that is credible."""
        if self.wav and self.wav.cut_short_of_seconds:
            return self.wav.cut_short_of_seconds
        if self._length_is_a_guess or (self.wav and self.wav.understated):
            return None
        if stream is None:
            seconds = (self.container.duration or 0) / av.time_base
        elif stream.duration and stream.time_base:
            seconds = float(((stream.start_time or 0) + stream.duration) * stream.time_base)
            seconds -= self.origin
        else:
            return None
        return seconds if 0 < seconds < self.size * 8 / _MIN_BITS_PER_SECOND else None

    def fraction_done(self, seconds_done: float, seconds_decoded: float) -> float:
        """Returns how far `seconds_done` is through the range, by bytes if no length is known."""
        total = self.declared_seconds() if self.size == self.whole.size else None
        if total is None or total < seconds_decoded - 1:
            start, file = self._being_read
            total = seconds_decoded * self.whole.size / max(1, start + file.tell())
        return self.wanted.share_before(seconds_done, total)

    def check_declared_length(self) -> None:
        """Raises at once if the header says too long, and the file is large enough to be so."""
        declared = self.declared_seconds() or 0
        if self.size * 8 >= declared * _PLAUSIBLE_BITS_PER_SECOND:
            self.check_length(declared)

    def check_length(self, seconds: float) -> None:
        """Raises if this time, or the range's end if that comes first, is over the limit."""
        if min(seconds, self.wanted.limit) > self.limits.max_seconds:
            raise self.fault(
                Code.MEDIA_TOO_LONG,
                f"is longer than the limit of {self.limits.max_seconds:g} seconds "
                "(OMNISPOOL_MAX_MEDIA_SECONDS). Split it, or raise the limit.",
            )
