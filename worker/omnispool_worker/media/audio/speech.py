"""A file as windows of speech, ready to be transcribed."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import InputSummary
from omnispool_worker.media.audio.mixing import FRAME_SECONDS, SILENT_PEAK
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.speech_finder import SpeechFinder
from omnispool_worker.media.audio.windows import MAX_FRAMES, Window
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecodingReport

# A track with this much speech is the one to transcribe. Hiss and music have less.
_ENOUGH_SPEECH_SECONDS = 1


@dataclass(frozen=True)
class SpeechWindow:
    """Holds a window with its channel and its place in the file."""

    window: Window
    channel: int | None
    progress: float  # the share of the file that lies before this window's end
    more_to_come: bool  # False once the file is read to its end


@dataclass(frozen=True)
class DecodeSpeech:
    """Tells a decoder to turn a file into windows of speech."""

    name: MediaName
    limits: MediaLimits
    track: int | None = None
    split: bool = False
    voice_detection: bool = True
    window_frames: int = MAX_FRAMES

    def run(self, file: BlockFile) -> Iterator[SpeechWindow | DecodingReport | None]:
        """Yields the windows and then a report, with None as a sign of life between them."""
        media = Media(file, self.name, self.limits)
        tracks = media.audio_tracks(self.track)
        if not tracks:
            raise media.fault(Code.NO_AUDIO, f"has no audio track; its kind is {media.kind}.")
        track = tracks[0] if len(tracks) == 1 else (yield from self._best_track(file, tracks))
        reader = AudioReader(media, track)
        yield from self._windows(media, reader)
        if self.track is None:
            media.note_other_tracks(track, reader.track.stream_ids)
        summary = InputSummary(kind=media.kind, duration=reader.duration, track=track)
        yield DecodingReport(summary, media.notices)

    def _best_track(self, file: BlockFile, tracks: list[int]) -> Generator[None, None, int]:
        """Returns the first that has speech, or else the one that comes nearest to it."""
        found: dict[int, tuple[float, bool]] = {}
        for track in tracks:
            reader = AudioReader(Media(file, self.name, self.limits), track)
            finder, has_sound = SpeechFinder(False, self.voice_detection), False
            try:
                for block in reader.blocks():
                    has_sound |= bool(np.abs(block).max() > SILENT_PEAK)
                    deque(finder.feed(block, reader.channel_names), 0)
                    if finder.certain_seconds >= _ENOUGH_SPEECH_SECONDS:
                        return track
                    yield None
            except PermanentFault as fault:
                if fault.code != Code.UNREADABLE_MEDIA:
                    raise
                continue
            deque(finder.finish(), 0)
            if finder.certain_seconds >= _ENOUGH_SPEECH_SECONDS:
                return track
            found[track] = (finder.certain_seconds, has_sound)
        return max(found, key=found.__getitem__, default=tracks[0])

    def _windows(self, media: Media, reader: AudioReader) -> Iterator[SpeechWindow | None]:
        def labelled(channel: int, window: Window, more_to_come: bool) -> SpeechWindow:
            progress = media.fraction_done(int(window.sources[-1]) * FRAME_SECONDS, reader.seconds)
            return SpeechWindow(window, channel if self.split else None, progress, more_to_come)

        finder = SpeechFinder(self.split, self.voice_detection, self.window_frames)
        for block in reader.blocks():
            for channel, window in finder.feed(block, reader.channel_names):
                yield labelled(channel, window, more_to_come=True)
            yield None
        for channel, window in finder.finish():
            yield labelled(channel, window, more_to_come=False)
        finder.report(media)
