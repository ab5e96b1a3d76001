"""Opens a media file with FFmpeg, detecting its format from its content, and inspects it."""

from dataclasses import dataclass
from typing import Literal

import av
import av.logging
from av.stream import Disposition

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Notice, WarningCode
from omnispool.telephony import HEADERLESS_FORMATS, HeaderlessFormat
from omnispool.text import counted
from omnispool_worker.media.audio import silk
from omnispool_worker.media.audio.wav import WavLength, dialogic_header, wav_length, with_known_tag
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.joined_files import declared_end, starts_media
from omnispool_worker.media.signatures import (
    HEAD_BYTES,
    START_OF_MEDIA,
    image_formats,
    other_kind_of_file,
)
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange

# Only self-contained formats are allowed: a playlist (hls, concat, dash) would open other files.
_STREAM_FORMATS = (
    "wav w64 aiff caf au voc nistsphere flac wv ape tta dsf mp3 aac loas ac3 eac3 dts truehd ogg "
    "amr dss mpc mpc8 mov matroska asf avi flv mpegts mpeg mxf rm nut dv wtv h264 hevc ivf "
    "mpegvideo yuv4mpegpipe"
)
_ALLOWED_FORMATS = ",".join(_STREAM_FORMATS.split())
_MEDIA_SIGNATURES = (b"RIFF", b"RF64", b"FORM", b"OggS", b"fLaC", b"ID3", b"\x1aE\xdf\xa3", b"caff")

# The pixel limit for images is this many times that for video, since phones take 50 megapixels.
IMAGE_PIXEL_FACTOR = 4
# A declared duration that implies a bit rate this low is ignored, since no real stream has one.
_MIN_BITS_PER_SECOND = 50
# A file is rejected as too long from its header alone only if its size and declared duration imply
# at least this bit rate. Below it, the header may be wrong.
_PLAUSIBLE_BITS_PER_SECOND = 4000


@dataclass(frozen=True)
class MediaLimits:
    """The operator's limits on one file."""

    max_seconds: float
    max_frame_pixels: int


@dataclass(frozen=True)
class MediaName:
    label: str  # names the file in errors and warnings
    extension: str = ""  # lower case; used only to recognise formats that have no header

    def __str__(self) -> str:
        return self.label


class MediaFile:
    """A file that is being read within limits, and the warnings collected while reading it."""

    def __init__(self, name: MediaName, limits: MediaLimits, wanted: TimeRange) -> None:
        self.name, self.limits, self.wanted = name, limits, wanted
        self.notices: list[Notice] = []

    def fault(self, code: Code, predicate: str) -> PermanentFault:
        """Returns an error whose message is the file's name followed by `predicate`."""
        return PermanentFault(code, f"{self.name} {predicate}")

    def warn(self, code: WarningCode, predicate: str) -> None:
        """Adds a warning whose message is the file's name followed by `predicate`."""
        self.notices.append(Notice(code=code, message=f"{self.name} {predicate}"))

    def too_many_pixels(self, limit: int) -> PermanentFault:
        return self.fault(
            Code.FRAME_TOO_LARGE,
            f"has a picture of more than {limit} pixels (OMNISPOOL_MAX_FRAME_PIXELS). Scale it "
            "down, or raise the limit.",
        )

    def check_length(self, seconds: float) -> None:
        """Raises if reading up to `seconds`, within the wanted range, passes the length limit."""
        if min(seconds, self.wanted.limit) > self.limits.max_seconds:
            raise self.fault(
                Code.MEDIA_TOO_LONG,
                f"is longer than the limit of {self.limits.max_seconds:g} seconds "
                "(OMNISPOOL_MAX_MEDIA_SECONDS). Split it, or raise the limit.",
            )


class Media(MediaFile):
    """An audio or video file that FFmpeg has opened.

    `wanted` is the time range to read. If several files were concatenated, `whole` is all of the
    bytes, while `file`, `size` and `container` cover only the first file.
    """

    def __init__(
        self, whole: BlockFile, name: MediaName, limits: MediaLimits, wanted: TimeRange = WHOLE_FILE
    ) -> None:
        super().__init__(name, limits, wanted)
        if not wanted.is_whole:
            whole.expect_jumps()
        if not whole.size:
            raise self.fault(Code.EMPTY_FILE, "is empty (0 bytes).")
        if image_formats(whole, name.extension):
            raise self.fault(Code.NO_AUDIO, "has no audio track; its kind is image.")
        if whole.read_at(0, HEAD_BYTES).startswith(silk.SIGNATURES):
            whole = self._silk_as_wav(whole)
        self.whole = whole
        self.declared_end = declared_end(whole, sparingly=not wanted.is_whole) or 0
        is_joined = self.declared_end and starts_media(whole, self.declared_end)
        self.size = self.declared_end if is_joined else whole.size
        self.file = with_known_tag(whole.part(0, self.size))
        # The (offset, file object) of the byte range opened last. Its read position gives progress.
        self._being_read = (0, self.file)
        self.wav: WavLength | None = wav_length(self.file, self.size)
        self.container, log = self._open()
        # FFmpeg reports an oversized picture and a guessed duration only in its log.
        self.oversized = "exceeds specified max pixel count" in log
        self._length_is_a_guess = "Estimating duration from bitrate" in log
        self.origin = (self.container.start_time or 0) / av.time_base

    def reopened(self, wanted: TimeRange | None = None) -> "Media":
        """Opens the same file again, with a separate read position and list of warnings."""
        return Media(self.whole, self.name, self.limits, wanted or self.wanted)

    def rewind(self) -> None:
        """Goes back to the file's start by reopening it, so earlier stream objects become stale."""
        fresh = self.reopened()
        self.file, self.container, self._being_read = fresh.file, fresh.container, fresh._being_read

    def open_range(self, start: int, end: int | None = None) -> "Media":
        """Opens a byte range as a file of its own, which shares this file's list of warnings."""
        media = Media(self.whole.part(start, end), MediaName(self.name.label), self.limits)
        media.notices = self.notices
        self._being_read = (start, media.file)
        return media

    def _silk_as_wav(self, file: BlockFile) -> BlockFile:
        note = silk.decode_silk(file)
        if note.seconds > silk.MAX_SECONDS:
            predicate = f"is SILK of more than {silk.MAX_SECONDS} seconds. Convert it to WAV."
            raise self.fault(Code.MEDIA_TOO_LONG, predicate)
        if note.damaged_packets == note.packets:
            raise self.fault(Code.UNREADABLE_MEDIA, "is SILK with no audio that can be decoded.")
        if note.damaged_packets:
            packets = counted(note.damaged_packets, "damaged packet")
            self.warn(WarningCode.DAMAGED_MEDIA, f"has {packets} of audio, of {note.packets}.")
        if note.is_cut_off:
            predicate = f"seems cut off: it ends in the middle of a packet, after {note.seconds} s."
            self.warn(WarningCode.TRUNCATED_MEDIA, predicate)
        return BlockFile(len(note.wav), lambda offset, length: note.wav[offset : offset + length])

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
        # FFmpeg often mistakes raw samples for MP3 or the like, so if it is unsure of the format,
        # trust the extension.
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

    def warn_unread(self, size: int, seconds: float, reason: str) -> None:
        """Warns that `size` bytes, which come after the time `seconds`, were not read."""
        self.warn(
            WarningCode.UNREAD_MEDIA,
            f"was not all read: {size / self.whole.size:.0%} of it, after {seconds:.1f} s, "
            f"{reason}",
        )

    @property
    def video(self) -> av.VideoStream | None:
        """The main video stream, not counting cover art."""
        real = [
            s for s in self.container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        # Prefer streams of several frames, since a HEIF sequence also holds a still as its cover.
        return min(
            real,
            key=lambda s: (s.frames == 1, Disposition.default not in s.disposition),
            default=None,
        )

    @property
    def kind(self) -> Literal["audio", "video", "image"]:
        if self.video is None:
            return "audio"
        is_still = self.video.frames == 1 and not self.container.streams.audio
        return "image" if is_still else "video"

    def audio_tracks(self, wanted: int | None) -> list[int]:
        """Returns the indices of the decodable tracks, default first, or only `wanted` if given."""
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
        """Warns if the file has unread audio tracks. `also_read` holds stream ids, not indices."""
        tracks = self.container.streams.audio
        if any(index != track and other.id not in also_read for index, other in enumerate(tracks)):
            self.warn(
                WarningCode.OTHER_TRACKS,
                f"has {len(tracks)} audio tracks, and only track {track} was used. Choose another "
                "with `audio_track`.",
            )

    def declared_seconds(self, stream: av.stream.Stream | None = None) -> float | None:
        """Returns the end time that the header gives for the stream or file, if it is credible."""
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
        """Returns the share of the wanted range that lies before `seconds_done`.

        If the header gives no usable length, the length is extrapolated from the bytes that were
        read to decode `seconds_decoded`.
        """
        total = self.declared_seconds() if self.size == self.whole.size else None
        if total is None or total < seconds_decoded - 1:
            start, file = self._being_read
            total = seconds_decoded * self.whole.size / max(1, start + file.tell())
        return self.wanted.share_before(seconds_done, total)

    def check_declared_length(self) -> None:
        """Rejects an overlong file by its header, unless the file is too small to be that long."""
        declared = self.declared_seconds() or 0
        if self.size * 8 >= declared * _PLAUSIBLE_BITS_PER_SECOND:
            self.check_length(declared)
