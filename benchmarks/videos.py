"""Invented videos whose shots and words are known, for tests and for `make bench-video`."""

import io
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Picture = NDArray[np.uint8]
Size = tuple[int, int]

_WORDS = """
    harvest pressure glacier circuit budget protein orbit canal lantern theorem river copper
    climate voltage market enzyme bridge signal forest engine vaccine harbour crystal fabric
    pattern gravity library method nitrogen outcome planet quarter reactor sample texture update
"""


class Video(NamedTuple):
    data: bytes
    starts: list[float]  # of each shot. A fade or a dissolve counts at its middle.
    texts: list[str] = []


def encoded(
    pictures: Iterable[Picture], rate: int, sound: NDArray[np.float32] | None = None
) -> bytes:
    """Returns an MP4 with B frames, as cameras and editors write. `sound` is mono at 16 kHz."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as output:
        video = output.add_stream("libx264", rate, {"preset": "veryfast"})
        audio = None if sound is None else output.add_stream("aac", 16_000, layout="mono")
        for number, picture in enumerate(pictures):
            if not number:
                video.height, video.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, rate)
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        if audio and sound is not None:
            samples = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
            samples.sample_rate, samples.pts = 16_000, 0
            output.mux([*audio.encode(samples), *audio.encode(None)])
    return file.getvalue()


def slide(text: str, size: Size = (1280, 720)) -> Picture:
    """Draws lines of text on the background that all slides share."""
    width, height = size
    image = Image.new("RGB", size, (245, 243, 236))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, width, height // 24), (30, 70, 130))
    for number, line in enumerate(text.splitlines()):
        font = ImageFont.load_default(height // (22 if number else 14))
        draw.text((width // 16, height * (1.2 + number) / 8), line, (20, 20, 30), font)
    return np.array(image)


def scenery(seed: int, size: Size) -> Callable[[float], Picture]:
    """Returns a picture of coloured shapes for each time, across which a camera pans."""
    random, (width, height) = np.random.default_rng(seed), size
    image = Image.new("RGB", (2 * width, height), tuple(random.integers(30, 220, 3).tolist()))
    draw = ImageDraw.Draw(image)
    for _ in range(120):
        x, y, side = random.random(3) * (2 * width, height, height / 4)
        colour = tuple(random.integers(0, 256, 3).tolist())
        draw.ellipse((x - side, y - side, x + side, y + side / 2), colour)
    whole, speed = np.array(image.filter(ImageFilter.GaussianBlur(1))), random.random() * 0.25

    def at(seconds: float) -> Picture:
        left = round(width * (1 + np.sin(speed * seconds)) / 2)
        return np.ascontiguousarray(whole[:, left : left + width])

    return at


def _blend(one: Picture, other: Picture, share: float) -> Picture:
    return np.array(Image.blend(Image.fromarray(one), Image.fromarray(other), share))


def lecture(
    count: int,
    seconds_each: float = 2,
    size: Size = (1280, 720),
    rate: int = 10,
    fade_seconds: float = 0,
    seed: int = 0,
    sound: NDArray[np.float32] | None = None,
) -> Video:
    """Slides that differ only in their words, with a moving pointer and a speaker's inset."""
    random, (width, height) = np.random.default_rng(seed), size
    texts = [
        "\n".join(" ".join(random.choice(_WORDS.split(), words)) for words in (2, 5, 4, 5))
        for _ in range(count)
    ]
    room = scenery(seed, (width // 4, height // 4))

    def pictures() -> Iterator[Picture]:
        earlier, frames = None, round(seconds_each * rate)
        for index, text in enumerate(texts):
            whole = slide(text, size)
            for number in range(frames):
                picture, now = whole.copy(), (index * frames + number) / rate
                if earlier is not None and number < fade_seconds * rate:
                    picture = _blend(earlier, whole, number / (fade_seconds * rate))
                picture[-(height // 4) :, -(width // 4) :] = room(6 * np.sin(2 * now))
                x, y = width * (0.4 + 0.3 * np.sin(now)), height * (0.8 + 0.08 * np.sin(2.7 * now))
                picture[int(y) : int(y) + height // 40, int(x) : int(x) + height // 60] = 0
                yield picture
            earlier = whole

    starts = [index * seconds_each + fade_seconds / 2 * bool(index) for index in range(count)]
    return Video(encoded(pictures(), rate, sound), starts, texts)


def edited(joints: list[str], size: Size = (640, 360), rate: int = 25, seed: int = 0) -> Video:
    """Moving scenes with one of these between each two: `cut`, `dissolve`, `fade` or `flash`.

    A flash is no change of scene.
    """
    random = np.random.default_rng(seed)
    lengths = random.uniform(1.5, 4, len(joints) + 1)
    starts, black = [0.0], np.zeros((size[1], size[0], 3), np.uint8)

    def pictures() -> Iterator[Picture]:
        scene, number = scenery(seed * 1000, size), 0
        for index, (length, joint) in enumerate(zip(lengths, [*joints, None], strict=True)):
            following = scenery(seed * 1000 + index + 1, size)
            for _ in range(round(length * rate)):
                yield scene(number / rate)
                number += 1
            frames = {"dissolve": rate, "fade": rate, "flash": 2}.get(joint or "", 0)
            if joint and joint != "flash":
                starts.append((number + frames / 2) / rate)
            for share in np.arange(frames) / max(1, frames):
                old, new = scene(number / rate), following(number / rate)
                if joint == "dissolve":
                    yield _blend(old, new, share)
                elif joint == "fade":
                    yield _blend(black, old if share < 0.5 else new, abs(2 * share - 1))
                else:
                    yield _blend(old, ~black, 0.7)
                number += 1
            scene = scene if joint == "flash" else following

    return Video(encoded(pictures(), rate), starts)
