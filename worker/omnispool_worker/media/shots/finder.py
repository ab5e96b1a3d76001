"""Turns a video's frames into shots, and picks each one's keyframe."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import av
from PIL import Image

from omnispool_worker.media.shots import cuts, slides
from omnispool_worker.media.shots.ticks import TICKS_A_SECOND, Step, Thumbnail, ThumbnailMaker, Tick
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.video.canvas import Picture

KEYFRAME_PIXELS, _STILL_PIXELS = 1920 * 1080, 640 * 480
_JPEG_QUALITY = 85
# A tick (a sample of the video) is assigned to a shot only once this many later ticks have been
# seen, since they can reveal that it is a cut or part of a dissolve.
_TICKS_AHEAD = 2 * max(cuts.BLEND_HALF_LENGTHS) + 1
_TICKS_PER_HELD_FRAME = 3
# To locate a cut between two ticks, at most this many of the frames between them are compared.
_FRAMES_A_TICK = 6
# A shot is treated as part of a transition if it is shorter than the first number of ticks or, if
# it is all black, the second.
_SHORTEST_SHOT_TICKS, _SHORTEST_BLACK_SHOT_TICKS = 3, 10

Render = Callable[[av.VideoFrame, int], Picture]  # (frame, max pixels) -> an upright picture


@dataclass(frozen=True)
class Still:
    seconds: float
    jpeg: bytes

    @classmethod
    def of(cls, picture: Picture, seconds: float) -> "Still":
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=_JPEG_QUALITY)
        return cls(round(seconds, 3), file.getvalue())


@dataclass(frozen=True)
class FoundShot:
    """A shot, which lasts until the next one starts."""

    start: float
    keyframe: Still
    # The keyframe's score. If several stretches of a split video find this shot, the best one wins.
    merit: float
    # True if the shot starts in an earlier stretch of a split video, which may also report it.
    began_earlier: bool = False


@dataclass
class _OpenShot:
    start: float
    steady_ticks: int = 0
    black_ticks: int = 0
    best: Tick | None = None
    merit: float = -1

    @property
    def is_long_enough(self) -> bool:
        has_a_picture = self.steady_ticks - self.black_ticks >= _SHORTEST_SHOT_TICKS
        return has_a_picture or self.black_ticks >= _SHORTEST_BLACK_SHOT_TICKS


class ShotFinder:
    """Finds the shots in `wanted`. Frames from just outside it help to judge its edges."""

    def __init__(self, wanted: TimeRange, render: Render, still_seconds: float | None) -> None:
        self._wanted, self._render = wanted, render
        self._ticks_per_still = round(still_seconds * TICKS_A_SECOND) if still_seconds else None
        self._found: list[FoundShot | Still] = []
        self._maker = ThumbnailMaker()
        # The frames since the last tick, with their times.
        self._unticked: deque[tuple[av.VideoFrame, float]] = deque(maxlen=_FRAMES_A_TICK)
        self._shown: av.VideoFrame | None = None
        self._shown_since = -math.inf
        self._next_tick = 0
        self._ticks: deque[Tick] = deque()
        self._slides: slides.SlideWatcher | None = None
        self._shot: _OpenShot | None = None
        self._blend_began: float | None = None
        self._has_given_one = False

    def see(self, frame: av.VideoFrame, seconds: float) -> None:
        """Takes the next frame, and the time at which it comes on screen."""
        if seconds < self._shown_since:
            return
        if self._shown is None:
            self._next_tick = math.ceil(min(seconds, self._wanted.start) * TICKS_A_SECOND - 1e-3)
        else:
            self._tick_until(seconds)
        self._shown, self._shown_since = frame, seconds
        self._unticked.append((frame, seconds))

    @property
    def needs_every_frame(self) -> bool:
        """True during fast motion, when the jump across skipped frames could look like a cut."""
        recent = islice(reversed(self._ticks), cuts.CUT_CONTEXT_TICKS)
        return sum(tick.step.size >= cuts.LEAST_CHANGE for tick in recent) > 1

    def finish(self, seconds: float) -> None:
        """Finds the remaining shots. `seconds` is the time at which the last frame ends."""
        if self._shown is None:
            return
        self._tick_until(max(seconds, (self._next_tick + 0.5) / TICKS_A_SECOND))
        for _ in range(_TICKS_AHEAD):  # repeat the last picture, so that every real tick is judged
            self._tick(is_real=False)
        if self._shot and (self._shot.is_long_enough or not self._has_given_one):
            self._give(self._shot)

    def take_found(self) -> Iterator[FoundShot | Still]:
        while self._found:
            yield self._found.pop(0)

    def _tick_until(self, seconds: float) -> None:
        while self._next_tick < seconds * TICKS_A_SECOND - 1e-3:
            self._tick(is_real=True)

    def _tick(self, is_real: bool) -> None:
        assert self._shown is not None
        tick = Tick(self._next_tick, *self._look(), frame=None)
        number, self._next_tick = self._next_tick, self._next_tick + 1
        opens = self._wanted.start <= tick.seconds < self._wanted.start + 1 / TICKS_A_SECOND
        if is_real and (opens or number % _TICKS_PER_HELD_FRAME == 0):
            tick.frame = self._shown
        if is_real and self._is_time_for_a_still(tick):
            self._found.append(Still.of(self._render(self._shown, _STILL_PIXELS), tick.seconds))
        self._ticks.append(tick)
        self._mark()
        if len(self._ticks) > _TICKS_AHEAD:
            self._settle(self._ticks.popleft())

    def _look(self) -> tuple[Thumbnail, Step]:
        """Returns the current thumbnail, and the largest change of frame since the last tick."""
        frames, now = list(self._unticked), self._next_tick / TICKS_A_SECOND
        self._unticked.clear()
        latest = self._maker.of(frames[-1][0]) if frames else self._ticks[-1].thumbnail
        earlier = self._ticks[-1].thumbnail if self._ticks else latest
        step = Step.between(earlier, latest, frames[-1][1] if frames else now)
        # Compare frame by frame: motion spreads over many steps, while a cut is a single one.
        if step.size >= cuts.LEAST_CHANGE:
            between = [self._maker.of(frame) for frame, _ in frames[:-1]]
            times = (seconds for _, seconds in frames)
            steps = map(Step.between, [earlier, *between], [*between, latest], times)
            step = max(steps, key=lambda each: each.size)
        return latest, step

    def _is_time_for_a_still(self, tick: Tick) -> bool:
        every = self._ticks_per_still
        is_wanted = self._wanted.start <= tick.seconds < self._wanted.limit
        return every is not None and is_wanted and tick.number % every == every // 2

    def _mark(self) -> None:
        """Marks the recent ticks at which there is a cut, a fade, a dissolve or a new slide.

        Each detector judges a tick a little in the past, since it needs the ticks that follow.
        """
        ticks, newest = self._ticks, self._ticks[-1]

        def back(count: int) -> Tick:
            return ticks[max(-1 - count, -len(ticks))]

        watcher = self._slides = self._slides or slides.SlideWatcher(newest.thumbnail)
        newest.is_moving = watcher.add(newest.thumbnail)
        if cuts.is_a_cut([back(count) for count in range(2 * cuts.CUT_CONTEXT_TICKS, -1, -1)]):
            back(cuts.CUT_CONTEXT_TICKS).starts_a_shot = True
            watcher.begin_slide()
        for half in cuts.BLEND_HALF_LENGTHS:
            span = list(islice(reversed(ticks), 2 * half + 1))
            is_whole = len(span) > 2 * half and not any(tick.starts_a_shot for tick in span)
            if is_whole and cuts.is_a_blend(*(tick.thumbnail for tick in span[::half])):
                for tick in span[half // 2 : -(half // 2)]:
                    tick.is_blended = True
                watcher.begin_slide()
        is_due = newest.number % _TICKS_PER_HELD_FRAME == 0
        if watcher.has_changed_at_once() or (is_due and watcher.has_changed_gradually()):
            back(slides.REST_TICKS + 1).starts_a_shot = True
            watcher.begin_slide()

    def _settle(self, tick: Tick) -> None:
        if tick.is_blended and self._blend_began is None:
            self._blend_began = tick.seconds
        elif not tick.is_blended and self._blend_began is not None:
            self._begin_shot((self._blend_began + tick.seconds) / 2)
            self._blend_began = None
        if tick.starts_a_shot and not tick.is_blended:
            self._begin_shot(tick.step.seconds)
        # If the first tick precedes the wanted range, its shot's true start is unknown, so use 0.
        opening = 0 if tick.seconds < self._wanted.start else self._wanted.start
        shot = self._shot = self._shot or _OpenShot(opening)
        if not tick.is_blended:
            shot.steady_ticks += 1
            shot.black_ticks += tick.thumbnail.is_black
        if tick.frame is not None and self._wanted.start <= tick.seconds < self._wanted.limit:
            # Of two nearly equal keyframes, prefer the later: a slide gains content over time.
            merit = _merit(tick, self._ticks[0])
            if merit >= 0.99 * shot.merit:
                shot.best, shot.merit = tick, max(merit, shot.merit)

    def _begin_shot(self, start: float) -> None:
        earlier = self._shot
        if earlier and earlier.is_long_enough:
            self._give(earlier)
        elif earlier:
            start = (earlier.start + start) / 2
        self._shot = _OpenShot(start)
        if earlier and not earlier.is_long_enough and not self._has_given_one:
            self._shot.start, self._shot.best = earlier.start, earlier.best

    def _give(self, shot: _OpenShot) -> None:
        if shot.best is None or shot.best.frame is None or shot.start >= self._wanted.limit:
            return
        keyframe = Still.of(self._render(shot.best.frame, KEYFRAME_PIXELS), shot.best.seconds)
        began_earlier = shot.start < self._wanted.start
        self._found.append(FoundShot(round(shot.start, 3), keyframe, shot.merit, began_earlier))
        self._has_given_one = True


def _merit(tick: Tick, following: Tick) -> float:
    """Scores a tick as a keyframe by its sharpness: halved during motion, and 0 in a dissolve."""
    if tick.is_blended:
        return 0
    is_at_rest = not (tick.is_moving or following.is_moving)
    return (1 + tick.thumbnail.sharpness) * (1 if is_at_rest else 0.5)
