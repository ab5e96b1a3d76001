"""Media that tests make for themselves."""

import io
import struct
from fractions import Fraction
from functools import cache
from importlib.resources import files
from pathlib import Path

import av
import numpy as np
import pytest

from benchmarks.corpus import read_samples

RATE = 16_000
SAMPLE = Path(str(files("omnispool_cli") / "sample.ogg"))
SHARED = Path(__file__).parents[3] / "shared" / "media"

needs_recordings = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real recordings are not in ../shared/media"
)


def tone(seconds, hertz=440, rate=RATE, level=0.3):
    return (level * np.sin(np.arange(round(seconds * rate)) * 2 * np.pi * hertz / rate)).astype(
        "f4"
    )


def silence(seconds):
    return np.zeros(round(seconds * RATE), "f4")


def scale(count, first=1000, rate=RATE):
    """Tones of 4 s that rise by 10 Hz, one every 5 s, and what the scripted engine hears."""
    pitches = range(first, first + 10 * count, 10)
    sound = np.concatenate([np.pad(tone(4, hertz, rate), (0, rate)) for hertz in pitches])
    return sound, " ".join(f"{hertz} Hz" for hertz in pitches)


def noise(seconds, level=0.1):
    return np.random.default_rng(7).normal(0, level, round(seconds * RATE)).astype("f4")


def music(seconds, level=0.2):
    """Chords that change twice a second."""
    notes = np.random.default_rng(3).integers(0, 24, (round(2 * seconds), 3))
    return np.concatenate(
        [
            sum(tone(0.5, 220 * 2 ** (note / 12), level=level / 3) for note in chord)
            for chord in notes
        ]
    )


@cache
def speech():
    return read_samples(SAMPLE)


def wav(samples, rate=RATE, *, floats=False, declared=None, before=b"", after=b""):
    """From (time,) or (time, channel) samples. `declared` overrides the data chunk's size."""
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    data = (samples.astype("<f4") if floats else (samples * 32767).astype("<i2")).tobytes()
    block = channels * (4 if floats else 2)
    form = (3 if floats else 1, channels, rate, rate * block, block, 8 * block // channels)
    size = len(data) if declared is None else declared
    body = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, *form) + before
    body += b"data" + struct.pack("<I", size) + data + after
    return b"RIFF" + struct.pack("<I", len(body)) + body


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


class Muxer:
    """Add every stream first, then call `finish` for the file's bytes."""

    def __init__(self, container, *, seekable=True, **options):
        self._file = io.BytesIO() if seekable else Unseekable()
        self.output = av.open(self._file, "w", container, options=options)
        self._feeds = []

    def audio(self, codec, *pieces, rate=RATE, layout="mono"):
        """A piece is mono samples, or a pair of its start time and samples."""
        stream = self.output.add_stream(codec, rate=rate, layout=layout)

        def packets():
            for piece in pieces:
                start, samples = piece if isinstance(piece, tuple) else (0, piece)
                for at in range(0, len(samples), 1600):
                    frame = av.AudioFrame.from_ndarray(samples[None, at : at + 1600], "flt", "mono")
                    frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
                    frame.pts = round(start * rate) + at
                    yield from stream.encode(frame)
            yield from stream.encode(None)

        self._feeds.append(packets())
        return stream

    def video(self, codec, timed_pictures, pixel_format="yuv420p", rate=10):
        stream = self.output.add_stream(codec, rate=rate)
        stream.height, stream.width = timed_pictures[0][1].shape[:2]
        stream.pix_fmt = pixel_format

        def packets():
            for seconds, picture in timed_pictures:
                frame = av.VideoFrame.from_ndarray(
                    picture, "rgba" if picture.shape[2] == 4 else "rgb24"
                )
                frame.pts, frame.time_base = round(seconds * rate), Fraction(1, rate)
                yield from stream.encode(frame)
            yield from stream.encode(None)

        self._feeds.append(packets())
        return stream

    def finish(self):
        packets = [packet for feed in self._feeds for packet in feed]
        self.output.mux(sorted(packets, key=lambda p: (p.dts or 0) * (p.time_base or 0)))
        self.output.close()
        return self._file.getvalue()


def encode(container, codec, *pieces, rate=RATE, **options):
    muxer = Muxer(container, **options)
    muxer.audio(codec, *pieces, rate=rate)
    return muxer.finish()


def colour(red, green, blue, width=64, height=48):
    return np.full((height, width, 3), (red, green, blue), np.uint8)


def film(seconds, sound=None, width=64, height=48):
    """An MP4 that gets brighter as it goes."""
    muxer = Muxer("mp4")
    count = round(seconds * 10)
    muxer.video(
        "libx264", [(n / 10, colour(*[250 * n // count] * 3, width, height)) for n in range(count)]
    )
    if sound is not None:
        muxer.audio("alac", sound)
    return muxer.finish()


def image(picture, codec="png", pixel_format="rgb24"):
    muxer = Muxer("image2pipe")
    muxer.video(codec, [(0, picture)], pixel_format)
    return muxer.finish()
