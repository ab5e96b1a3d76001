"""Shots in invented videos, whose cuts are known."""

import io

import av
import numpy as np
import pytest
from PIL import Image, ImageFilter

from benchmarks.videos import edited, encoded, lecture, scenery, slide
from omnispool.schemas.results import Frame
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.shots.decoding import DecodeShots, ShotOptions
from omnispool_worker.media.shots.finder import FoundShot, Still
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange
from omnispool_worker.media.video.scenes import DecodeScenes, Scene
from omnispool_worker.pipeline.shots.timeline import ShotPiece, ShotsOfARange
from tests.support.decoding import LIMITS, as_file
from tests.support.media import SHARED, Muxer, colour, needs_recordings

SMALL = (480, 270)


def messages_of(data, wanted=WHOLE_FILE, of_job=None, still_seconds=None):
    options = ShotOptions(of_job or wanted, still_seconds)
    return list(DecodeShots(MediaName("it"), LIMITS, options, wanted).run(as_file(data)))


def shots_in(*arguments, **options):
    return [each for each in messages_of(*arguments, **options) if isinstance(each, FoundShot)]


def starts_in(*arguments):
    return [shot.start for shot in shots_in(*arguments)]


def pixels_of(shot):
    return np.array(Image.open(io.BytesIO(shot.keyframe.jpeg)), int)


@pytest.fixture(scope="module")
def film():
    return edited(["cut", "dissolve", "flash", "fade", "cut"], (320, 180), seed=11)


@pytest.fixture(scope="module")
def talk():
    return lecture(6, size=SMALL, seed=5)


def test_cuts_are_exact_and_a_fade_or_dissolve_is_one_change_and_a_flash_none(film):
    found = starts_in(film.data)
    assert found == pytest.approx(film.starts, abs=0.3)
    assert [found[1], found[-1]] == pytest.approx([film.starts[1], film.starts[-1]])


def test_slides_that_differ_in_their_words_are_found_beside_a_pointer_and_an_inset(talk):
    shots = shots_in(talk.data)
    assert [shot.start for shot in shots] == pytest.approx(talk.starts, abs=0.15)
    for shot, text in zip(shots, talk.texts, strict=True):
        assert np.abs(pixels_of(shot) - slide(text, SMALL))[:190].mean() < 3


def test_slides_that_fade_into_each_other_have_clean_keyframes():
    talk = lecture(4, 3, SMALL, fade_seconds=0.8, seed=6)
    shots = shots_in(talk.data)
    assert [shot.start for shot in shots] == pytest.approx(talk.starts, abs=0.7)
    for shot, text in zip(shots, talk.texts, strict=True):
        assert np.abs(pixels_of(shot) - slide(text, SMALL))[:190].mean() < 3


def test_one_changed_line_is_a_slide_even_in_a_recording_with_a_frame_for_each():
    muxer, texts = Muxer("mp4"), ["Agenda\nBudget review", "Agenda\nHiring plans now"] * 2
    frames = zip([0, 7, 600, 603], texts, strict=True)
    muxer.video(
        "libx264",
        [*((at, slide(text, SMALL)) for at, text in frames), (606, slide(texts[-1], SMALL))],
    )
    assert starts_in(muxer.finish()) == [0, 7, 600, 603]


def test_the_keyframe_is_where_the_picture_is_in_focus():
    sharp = Image.fromarray(scenery(1, SMALL)(0))
    blurs = np.abs(np.linspace(-3, 3, 40)).tolist()
    data = encoded((np.array(sharp.filter(ImageFilter.GaussianBlur(b))) for b in blurs), 10)
    (shot,) = shots_in(data)
    assert shot.keyframe.seconds == pytest.approx(2, abs=0.45)


@pytest.mark.parametrize("pictures", [[colour(0, 0, 0)] * 30, [colour(9, 99, 9)] * 2])
def test_a_black_or_very_short_video_is_one_shot(pictures):
    assert starts_in(encoded(pictures, 25)) == [0]


def test_a_range_has_the_files_times_and_nothing_from_outside_it(talk):
    shots = shots_in(talk.data, TimeRange(3.05, 8))
    assert [shot.start for shot in shots] == pytest.approx([3.05, 4, 6], abs=0.15)
    assert all(3.05 <= shot.keyframe.seconds < 8 for shot in shots)


@pytest.mark.parametrize("video", ["film", "talk"])
def test_stretches_give_the_same_shots_wherever_they_are_cut(request, video):
    video = request.getfixturevalue(video)
    whole = starts_in(video.data)
    for cut in [whole[2] + offset for offset in (-0.9, -0.12, -0.04, 0, 0.04, 0.25)]:
        pieces = [
            ShotPiece(**vars(shot) | {"keyframe": Frame(time=shot.keyframe.seconds, uri="")})
            for wanted in (TimeRange(0, cut), TimeRange(cut))
            for shot in shots_in(video.data, wanted, WHOLE_FILE)
        ]
        joined = ShotsOfARange(pieces=pieces, end=99).shots()
        assert [shot.start for shot in joined] == pytest.approx(whole, abs=0.31), cut
        assert all(shot.start <= shot.keyframe_time < shot.end for shot in joined)


def test_a_question_finds_the_shots_in_its_own_pass_over_the_file(film, monkeypatch):
    opened, as_shipped = [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: opened.append(1) or as_shipped(*a, **k))

    def run(**more):
        opened.clear()
        command = DecodeScenes(MediaName("it"), LIMITS, None, 4096, 1, 1, 8, **more)
        return list(command.run(as_file(film.data))), len(opened)

    (plain, readers), (both, readers_with_shots) = run(), run(shots=ShotOptions())
    assert readers_with_shots == readers
    starts = [each.start for each in both if isinstance(each, FoundShot)]
    assert starts == pytest.approx(film.starts, abs=0.3)
    pictures = [[each.pictures for each in ms if isinstance(each, Scene)] for ms in (plain, both)]
    np.testing.assert_equal(*pictures)


def test_stills_come_at_a_steady_rate(talk):
    stills = [each for each in messages_of(talk.data, still_seconds=4) if isinstance(each, Still)]
    assert [still.seconds for still in stills] == [2, 6, 10]


def test_an_animation_has_shots_and_a_picture_one_for_each_page():
    first, *rest = (Image.fromarray(scenery(seed, (160, 90))(0)) for seed in range(3))
    for kind, starts in (("GIF", [0, 1.5, 3]), ("TIFF", [0, 0, 0])):
        first.save(file := io.BytesIO(), kind, save_all=True, append_images=rest, duration=1500)
        assert starts_in(file.getvalue()) == pytest.approx(starts)


@needs_recordings
@pytest.mark.parametrize("name", ["asl_book.mkv", "flower.webm", "friday.mp4"])
def test_people_and_things_that_move_before_a_still_camera_are_one_shot(name):
    assert starts_in((SHARED / "video" / name).read_bytes()) == [0]
