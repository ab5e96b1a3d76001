import io
import struct

import av
import numpy as np
import pytest

from omnispool.errors import PermanentFault
from omnispool_worker.media.container import MediaLimits
from tests.support.decoding import decode_pictures, open_media
from tests.support.media import Muxer, colour, film


def brightness(pictures):
    return [round(picture.mean() / 50) for picture in pictures]


def with_matrix(data, a, b, c, d):
    """An MP4 whose track header holds this display matrix."""
    at = data.index(b"tkhd") + 44
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    return data[:at] + matrix + data[at + 36 :]


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((1, 0, 0, 1), lambda picture: picture),
        ((0, 1, -1, 0), lambda picture: np.rot90(picture, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda picture: np.rot90(picture, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda picture: picture.transpose(1, 0, 2)),
    ],
)
def test_frames_come_out_upright(matrix, upright):
    stored = colour(0, 0, 0)
    stored[:16, :32] = 255
    muxer = Muxer("mp4")
    muxer.video("libx264", [(0, stored), (0.1, stored)])
    (picture,) = decode_pictures(with_matrix(muxer.finish(), *matrix))
    assert np.array_equal(picture > 128, upright(stored) > 128)


def test_frames_are_taken_by_time_and_held_over_gaps():
    muxer = Muxer("matroska")
    times = [(0, 0), (0.1, 0), (0.2, 0), (0.3, 1), (0.9, 2), (3.0, 3), (3.1, 4), (3.6, 5)]
    muxer.video("libx264", [(time, colour(*[50 * shade] * 3)) for time, shade in times])
    assert brightness(decode_pictures(muxer.finish())) == [0, 1, 2, 2, 2, 2, 3, 4]


def test_skipping_unseen_frames_changes_no_picture():
    data = film(6)
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(video=0))
    assert any(frame.pict_type == av.video.frame.PictureType.B for frame in frames)
    expected = [frame.to_ndarray(format="rgb24").mean() for frame in frames[::5]]
    assert [picture.mean() for picture in decode_pictures(data)] == pytest.approx(expected, abs=1)


def test_a_false_frame_count_is_ignored():
    muxer = Muxer("avi")
    muxer.video("mpeg4", [(n / 10, colour(0, 0, 0)) for n in range(10)])
    data = muxer.finish()
    at = data.index(b"strh") + 40
    data = data[:at] + struct.pack("<I", 50) + data[at + 4 :]
    assert open_media(data).video.frames == 50
    assert len(decode_pictures(data)) == 2


def test_a_change_of_size_keeps_one_picture_size():
    parts = []
    for width in (64, 128):
        muxer = Muxer("mpegts")
        muxer.video("libx264", [(n / 10, colour(99, 0, 0, width)) for n in range(20)])
        parts.append(muxer.finish())
    pictures = decode_pictures(b"".join(parts))
    assert (len(pictures), len({picture.shape for picture in pictures})) == (8, 1)


def test_a_sliver_is_padded():
    (picture,) = decode_pictures(film(0.2, width=4000, height=16), max_pixels=200_000, multiple=28)
    assert picture.shape[1] / picture.shape[0] < 10


@pytest.mark.parametrize("limit", [1000, 70_000])
def test_a_picture_over_the_limit_is_refused(limit):
    with pytest.raises(PermanentFault) as caught:
        decode_pictures(film(1, width=640, height=480), limits=MediaLimits(60, limit))
    assert caught.value.code == "frame_too_large"
