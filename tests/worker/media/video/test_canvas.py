import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from omnispool_worker.media.video.canvas import fit_size
from tests.support.media import Muxer
from tests.support.pictures import saved, shown


def on_clear(*inks, behind=(0, 0, 0)):
    """A word in each ink, side by side. `behind` is the colour that the clear pixels hold."""
    image = Image.new("RGBA", (128 * len(inks), 64), (*behind, 0))
    for place, ink in enumerate(inks):
        ImageDraw.Draw(image).text((128 * place + 8, 8), "OPEN", ink, font_size=40, stroke_width=1)
    return np.array(image)


def contrasts(picture, original):
    """How far each word's brightness is from that of the background."""
    luma = picture @ [0.299, 0.587, 0.114]
    words = luma.shape[1] // 128
    return [
        abs(np.median(word[alpha == 255]) - np.median(word[alpha == 0]))
        for word, alpha in zip(
            np.hsplit(luma, words), np.hsplit(original[..., 3], words), strict=True
        )
    ]


def video(container, codec, pixel_format):
    def make(picture):
        muxer = Muxer(container)
        muxer.video(codec, [(0, picture), (0.1, picture)], pixel_format)
        return muxer.finish()

    return make


WITH_ALPHA = {
    **{
        name: lambda picture, name=name: saved(name, picture)
        for name in ("PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF", "HEIF")
    },
    "grey PNG": lambda picture: saved("PNG", Image.fromarray(picture).convert("LA")),
    "palette PNG": lambda picture: saved("PNG", Image.fromarray(picture).quantize()),
    "animated WebP": lambda picture: saved("WEBP", picture, picture[::-1], duration=100),
    "ProRes": video("mov", "prores_ks", "yuva444p10le"),
    "WebM": video("webm", "libvpx-vp9", "yuva420p"),
}


@pytest.mark.parametrize("kind", WITH_ALPHA)
@pytest.mark.parametrize("ink", [(0, 0, 0), (255, 255, 255)], ids=["black", "white"])
def test_text_on_a_clear_background_can_be_read(kind, ink):
    original = on_clear(ink, behind=ink)
    assert contrasts(shown(WITH_ALPHA[kind](original)).picture, original)[0] > 230


@pytest.mark.parametrize("inks", [["black", "white"], ["yellow"], ["grey"], ["navy", "pink"]])
def test_one_background_suits_every_ink(inks):
    original = on_clear(*inks)
    assert min(contrasts(shown(saved("PNG", original)).picture, original)) > 64


def test_a_small_caption_is_not_lost_beside_a_large_shape():
    original = np.zeros((600, 600, 4), np.uint8)
    original[100:] = (20, 20, 20, 255)
    original[:64, :128] = on_clear("white")
    picture = shown(saved("PNG", original)).picture
    assert contrasts(picture[:64, :128], original[:64, :128])[0] > 100


def test_what_is_wholly_transparent_is_white():
    assert shown(saved("PNG", np.zeros((48, 64, 4), np.uint8))).picture.min() == 255


def test_the_unused_byte_of_a_bmp_is_not_transparency():
    assert shown(saved("BMP", Image.new("RGBA", (8, 8), (100, 100, 100, 0)))).shades == [2]


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(3136, 2_000_000))
def test_any_shape_fits_the_budget(width, height, budget):
    columns, rows = fit_size(width, height, budget, 28)
    assert (columns % 28, rows % 28) == (0, 0)
    assert 0 < columns * rows <= budget
    assert max(columns / rows, rows / columns) < 16
