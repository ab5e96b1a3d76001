import numpy as np
import pytest

from omnispool.errors import PermanentFault
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.video import animations
from tests.support.media import colour
from tests.support.pictures import saved, shown

FRAMES = [colour(*[50 * step] * 3) for step in (1, 2, 3, 4)]


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_is_sampled_as_a_video(image_format):
    seen = shown(saved(image_format, *FRAMES, duration=[1200, 200, 600, 1000]))
    assert (seen.info.kind, seen.info.seconds, seen.summary.duration) == ("video", 3, 3)
    assert (seen.shades, seen.warnings) == ([1, 1, 1, 3, 4, 4], {})


def test_a_heif_sequence_is_read_from_its_track_and_not_its_still():
    """Pillow cannot write one with HEVC, so an AVIF is given the brands of such a file."""
    data = saved("AVIF", *FRAMES, duration=500)
    brands = data[:44].replace(b"avis", b"msf1").replace(b"avif", b"hevc")
    assert shown(brands + data[44:]).shades == [1, 2, 3, 4]


def test_frames_without_a_duration_last_as_long_as_in_a_browser():
    assert shown(saved("GIF", *FRAMES, duration=0)).summary.duration == 0.4


def test_the_still_that_precedes_an_apng_is_not_a_frame():
    assert shown(saved("PNG", *FRAMES, duration=500, default_image=True)).shades == [2, 3, 4]


def test_a_range_of_an_animation_keeps_the_files_times():
    data = saved("WEBP", *FRAMES, duration=1000)
    seen = shown(data, wanted=TimeRange(1.5, 3))
    assert (seen.shades, seen.info.seconds) == ([2, 3, 3], 1.5)
    assert (seen.summary.start, seen.summary.end) == (1.5, 3)
    assert shown(data, wanted=TimeRange(9)).pictures == []


def test_a_long_animation_is_cut_into_scenes():
    seen = shown(saved("WEBP", *FRAMES, duration=5000), max_seconds=10)
    assert [(s.start, s.end, s.progress) for s in seen.scenes] == [(0, 10, 0.5), (10, 20, 1)]
    assert seen.shades == [step for step in (1, 2, 3, 4) for _ in range(10)]


@pytest.mark.parametrize("image_format", ["GIF", "PNG"])
def test_a_cut_off_animation_gives_its_whole_frames_and_a_warning(image_format):
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    seen = shown(saved(image_format, *FRAMES[:2], noise, duration=500)[:-1000])
    assert (seen.shades, set(seen.warnings)) == ([1, 2], {"truncated_media"})


@pytest.mark.parametrize(
    ("limits", "code"),
    [(MediaLimits(3, 10_000), "media_too_long"), (MediaLimits(60, 3000), "frame_too_large")],
)
def test_an_animation_has_the_limits_of_a_video(limits, code):
    with pytest.raises(PermanentFault) as caught:
        shown(saved("GIF", *FRAMES, duration=1000), limits=limits)
    assert caught.value.code == code


@pytest.mark.parametrize(("limit", "value"), [("MAX_FRAMES", 3), ("MAX_PIXELS_IN_ALL", 10_000)])
def test_too_many_frames_are_refused(monkeypatch, limit, value):
    monkeypatch.setattr(animations, limit, value)
    with pytest.raises(
        PermanentFault, match="has 4 frames, and an animation of its size may have 3"
    ):
        shown(saved("GIF", *FRAMES))
