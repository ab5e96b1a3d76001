"""Ordinary colours are put into HDR as ITU-R BT.2408 says, and must come back."""

import io

import av
import numpy as np
import pytest
from PIL import PngImagePlugin

from tests.support.pictures import saved, shown

PQ, HLG, BT2020 = 16, 18, 9
COLOURS = np.array(
    [(0, 0, 0), (40, 40, 40), (128, 128, 128), (255, 255, 255), (200, 60, 50), (70, 160, 80),
     (60, 90, 210), (224, 172, 140)]
)  # fmt: skip
BT709_TO_BT2020 = np.array(
    [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
)
NITS = 203 * (COLOURS / 255) ** 2.4 @ BT709_TO_BT2020.T


def signal(nits, transfer):
    """Returns a stripe for each colour, as values from 0 to 1."""
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        values = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        luminance = (nits @ [0.2627, 0.6780, 0.0593])[:, None].clip(1e-9) / 1000
        scene = nits / 1000 * luminance ** (1 / 1.2 - 1)
        bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        values = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return np.tile(values.repeat(16, axis=0), (64, 1, 1))


def hdr_video(nits, transfer):
    """Ten-bit HEVC in a MOV, as a phone saves it."""
    rgb = signal(nits, transfer)
    luma = rgb @ [0.2627, 0.6780, 0.0593]
    chroma = [((rgb[..., 2] - luma) / 1.8814)[::2, ::2], ((rgb[..., 0] - luma) / 1.4746)[::2, ::2]]
    planes = np.concatenate([64 + 876 * luma, *(512 + 896 * plane for plane in chroma)], axis=None)
    with av.open(file := io.BytesIO(), "w", "mov") as output:
        # With B-frames, x265 gives so short a video timestamps that cannot be muxed.
        options = {"x265-params": "lossless=1:bframes=0:log-level=none"}
        stream = output.add_stream("libx265", 10, options)
        stream.height, stream.width, stream.pix_fmt = *luma.shape, "yuv420p10le"
        codec = stream.codec_context
        codec.color_primaries, codec.colorspace, codec.color_trc = BT2020, BT2020, transfer
        for index in range(2):
            frame = av.VideoFrame(stream.width, stream.height, "yuv420p10le")
            parts = np.split(planes.round().astype("<u2"), [luma.size, luma.size * 5 // 4])
            for plane, part in zip(frame.planes, parts, strict=True):
                plane.update(part.tobytes())
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def stripes(data):
    return shown(data).picture[32, 8::16]


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_video_gets_its_ordinary_colours_back(transfer):
    assert stripes(hdr_video(NITS, transfer)) == pytest.approx(COLOURS, abs=4)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_highlights_stay_apart_and_do_not_darken_the_rest(transfer):
    highlights = np.array([[300] * 3, [500] * 3, [1000] * 3, [600, 300, 150]])
    seen = stripes(hdr_video(np.concatenate([NITS[:4], highlights]), transfer))
    assert seen[:3] == pytest.approx(COLOURS[:3], abs=4)
    white, *brighter = seen[3:7, 0]
    assert white > 220
    assert np.diff([white, *brighter]).min() >= 5
    orange = np.linalg.solve(BT709_TO_BT2020, highlights[3]) ** (1 / 2.4)
    assert seen[7] / seen[7, 0] == pytest.approx(orange / orange[0], abs=0.02)


def hdr_png(pixels):
    (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([BT2020, PQ, 0, 1]))
    return saved("PNG", pixels, pnginfo=chunks)


def hdr_avif(pixels):
    data = saved("AVIF", pixels, quality=100, subsampling="4:4:4")
    return data.replace(b"nclx\0\x01\0\x0d", b"nclx" + bytes([0, BT2020, 0, PQ]))


def hdr_heic(pixels):
    tags = {"color_primaries": BT2020, "transfer_characteristics": PQ}
    return saved("HEIF", pixels, quality=-1, chroma=444, **tags)


@pytest.mark.parametrize("save", [hdr_png, hdr_avif, hdr_heic])
def test_an_hdr_image_is_tone_mapped_too(save):
    pixels = np.rint(255 * signal(NITS, PQ)).astype(np.uint8)
    assert stripes(save(pixels)) == pytest.approx(COLOURS, abs=10)
