"""A file as windows of speech, ready to be transcribed."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import InputSummary
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.speech_finder import SpeechFinder
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecodingReport

# A track with this much clear voice is the one to transcribe. Hiss and music have less.
_ENOUGH_VOICE_SECONDS, _CLEAR_VOICE = 2, 0.8
_MAX_WINDOWS_HELD = 4


@dataclass(frozen=True)
class SpeechWindow:
    """Holds a window with its channel and its place in the file."""

    window: Window
    channel: int | None
    progress: float  # the share of the file that lies before this window's end
    more_to_come: bool  # False once the file is read to its end


@dataclass
class _Reading:
    """What one track gave. Its windows are held back for as long as another track may be better."""

    report: DecodingReport | None = None
    held: list[SpeechWindow] = field(default_factory=list)
    is_chosen: bool = False

    @property
    def voice_seconds(self) -> float:
        clear = (np.sum(speech.window.probabilities >= _CLEAR_VOICE) for speech in self.held)
        return float(sum(clear)) * FRAME_SECONDS


@dataclass(frozen=True)
class DecodeSpeech:
    """Tells a decoder to turn a file into windows of speech."""

    name: MediaName
    limits: MediaLimits
    track: int | None = None
    split: bool = False
    voice_detection: bool = True

    def run(self, file: BlockFile) -> Iterator[SpeechWindow | DecodingReport | None]:
        """Yields the windows and then a report, with None as a sign of life between them."""
        media = Media(file, self.name, self.limits)
        tracks = media.audio_tracks(self.track)
        if not tracks:
            raise media.fault(Code.NO_AUDIO, f"has no audio track; its kind is {media.kind}.")
        readings: list[_Reading] = []
        faults: list[PermanentFault] = []
        for track in tracks:
            if readings or faults:
                media = Media(file, self.name, self.limits)
            try:
                readings.append((yield from self._read(media, track, is_only=len(tracks) == 1)))
            except PermanentFault as fault:
                if fault.code != Code.UNREADABLE_MEDIA:
                    raise
                faults.append(fault)
                continue
            if readings[-1].is_chosen:
                break
        if not readings:
            raise faults[0]
        best = max(readings, key=lambda r: (r.is_chosen, r.voice_seconds, bool(r.held)))
        yield from best.held
        yield best.report

    def _read(
        self, media: Media, track: int, is_only: bool
    ) -> Generator[SpeechWindow | None, None, _Reading]:
        reader, reading = AudioReader(media, track), _Reading(is_chosen=is_only)
        for speech in self._windows(media, reader):
            if speech is None:
                yield None
                continue
            reading.held.append(speech)
            reading.is_chosen |= reading.voice_seconds >= _ENOUGH_VOICE_SECONDS
            reading.is_chosen |= len(reading.held) > _MAX_WINDOWS_HELD
            while reading.is_chosen and reading.held:
                yield reading.held.pop(0)
        if self.track is None:
            media.note_other_tracks(track, reader.track.stream_ids)
        summary = InputSummary(kind=media.kind, duration=reader.duration, track=track)
        reading.report = DecodingReport(summary, media.notices)
        return reading

    def _windows(self, media: Media, reader: AudioReader) -> Iterator[SpeechWindow | None]:
        def labelled(channel: int, window: Window, more_to_come: bool) -> SpeechWindow:
            progress = media.fraction_done(int(window.sources[-1]) * FRAME_SECONDS, reader.seconds)
            return SpeechWindow(window, channel if self.split else None, progress, more_to_come)

        finder = SpeechFinder(self.split, self.voice_detection)
        for block in reader.blocks():
            for channel, window in finder.feed(block, reader.channel_names):
                yield labelled(channel, window, more_to_come=True)
            yield None
        for channel, window in finder.finish():
            yield labelled(channel, window, more_to_come=False)
        finder.report(media)
