"""The decoder request that turns a file into windows of speech for transcription."""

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
from omnispool_worker.media.stretches import Splitting, Stretch, plan_stretches
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange

# Of several tracks, the first with this much unmistakable speech is transcribed.
_ENOUGH_SPEECH_SECONDS = 1


@dataclass(frozen=True)
class SpeechWindow:
    """A window of speech, with its channel and how far through the file it lies."""

    window: Window
    channel: int | None
    progress: float  # the share of the wanted range that lies before this window's end
    more_to_come: bool  # False once the file has been read to its end
    settled_seconds: float = 0  # no later window, on any channel, begins before this time


@dataclass(frozen=True)
class DecodeSpeech:
    name: MediaName
    limits: MediaLimits
    track: int | None = None
    split: bool = False
    voice_detection: bool = True
    window_frames: int = MAX_FRAMES
    wanted: TimeRange = WHOLE_FILE
    splitting: Splitting | None = None
    # True if the service, and not the user, picked `track` earlier in the job. The user is then
    # still warned that the file has other tracks.
    track_was_chosen_for_the_job: bool = False

    def run(self, file: BlockFile) -> Iterator[SpeechWindow | DecodingReport | Stretch | None]:
        """Yields the windows of speech and then a report.

        If the file is to be split, it yields only the stretches (time ranges) to process apart.
        None is yielded in between to show that decoding has not hung.
        """
        media = Media(file, self.name, self.limits, self.wanted)
        tracks = media.audio_tracks(self.track)
        if not tracks:
            raise media.fault(Code.NO_AUDIO, f"has no audio track; its kind is {media.kind}.")
        track = tracks[0] if len(tracks) == 1 else (yield from self._best_track(media, tracks))
        if self.splitting and (yield from plan_stretches(media, track, self.splitting)):
            return
        reader = AudioReader(media, track)
        finder = SpeechFinder(
            self.split, self.voice_detection, self.window_frames, self.wanted.start
        )
        yield from self._windows(media, reader, finder)
        if self.track is None or self.track_was_chosen_for_the_job:
            media.note_other_tracks(track, reader.track.stream_ids)
        summary = InputSummary(
            kind=media.kind, start=self.wanted.start or None, duration=reader.duration, track=track
        )
        yield DecodingReport(summary, media.notices, reader.seconds, finder.skipped_seconds)

    def _best_track(self, media: Media, tracks: list[int]) -> Generator[None, None, int]:
        """Returns the first track with enough speech, or failing that the one with the most."""
        found: dict[int, tuple[float, bool]] = {}
        for track in tracks:
            reader = AudioReader(media.reopened(), track)
            finder, has_sound = SpeechFinder(False, self.voice_detection), False
            try:
                for block in reader.blocks():
                    has_sound |= bool(np.abs(block).max(initial=0) > SILENT_PEAK)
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

    def _windows(
        self, media: Media, reader: AudioReader, finder: SpeechFinder
    ) -> Iterator[SpeechWindow | None]:
        def labelled(found: deque[tuple[int, Window]], more: bool) -> Iterator[SpeechWindow]:
            while found:
                channel, window = found.popleft()
                end = int(window.sources[-1]) * FRAME_SECONDS
                settled = min([finder.earliest_held, *(int(w.sources[0]) for _, w in found)])
                yield SpeechWindow(
                    window,
                    channel if self.split else None,
                    media.fraction_done(end, reader.seconds),
                    more,
                    settled * FRAME_SECONDS if more else 0,
                )

        for block in reader.blocks():
            yield from labelled(deque(finder.feed(block, reader.channel_names)), more=True)
            yield None
        yield from labelled(deque(finder.finish()), more=False)
        finder.report(media)
