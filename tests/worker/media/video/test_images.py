import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffImagePlugin

from omnispool.errors import PermanentFault
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.video import images
from tests.support.decoding import decode_speech
from tests.support.media import colour
from tests.support.pictures import saved, shown

FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "PPM", "JPEG2000", "AVIF", "HEIF"]
NOISE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)


def quarters(width=128, height=96):
    """A picture that no turn, mirror or crop leaves the same."""
    picture = colour(200, 30, 30, width, height)
    picture[: height // 2, width // 2 :] = (30, 200, 30)
    picture[height // 2 :, : width // 2] = (30, 30, 200)
    picture[height // 2 :, width // 2 :] = 230
    return picture


def is_like(picture, expected):
    return picture.shape == expected.shape and np.abs(picture - expected).mean() < 5


def greys(*steps):
    return [colour(*[50 * step] * 3) for step in steps]


def refusal(data, **options):
    with pytest.raises(PermanentFault) as caught:
        shown(data, **options)
    return caught.value


@pytest.mark.parametrize("image_format", FORMATS)
def test_an_image_is_told_by_its_content(image_format):
    data = saved(image_format, quarters())
    seen = shown(data)
    assert (seen.info.kind, seen.info.shape, seen.warnings) == ("image", (128, 96), {})
    assert is_like(seen.picture, quarters())
    with pytest.raises(PermanentFault, match="no audio track; its kind is image"):
        decode_speech(data)


def test_a_heic_is_put_together_from_its_tiles():
    data = saved("HEIF", quarters(300, 200), tile_size=128, enc_params={"preset": "ultrafast"})
    assert Image.open(io.BytesIO(data)).info["tiling"]["num_columns"] == 3
    assert is_like(shown(data).picture, quarters(300, 200))


@pytest.mark.parametrize("mode", ["RGB", "YCbCr", "CMYK"])
@pytest.mark.parametrize("compression", ["jpeg", "tiff_lzw", "tiff_adobe_deflate"])
def test_a_tiff_is_read_however_it_is_compressed(compression, mode):
    data = saved("TIFF", Image.fromarray(quarters()).convert(mode), compression=compression)
    assert is_like(shown(data).picture, quarters())


@pytest.mark.parametrize(
    ("image_format", "orientation"),
    [("JPEG", n) for n in range(1, 9)]
    + [(name, n) for name in ("PNG", "WEBP", "TIFF", "AVIF", "HEIF") for n in (6, 7)],
)
def test_an_image_is_turned_upright_once(image_format, orientation):
    stored = Image.fromarray(quarters())
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    seen = shown(saved(image_format, quarters(), exif=stored.getexif().tobytes()))
    assert seen.info.shape == upright.shape[1::-1]
    assert is_like(seen.picture, upright)


def test_broken_exif_is_ignored():
    assert is_like(shown(saved("WEBP", quarters(), exif=b"not tags at all")).picture, quarters())


@pytest.mark.parametrize(
    ("image_format", "mode"), [("JPEG", "CMYK"), ("PNG", "P"), ("TIFF", "LAB")]
)
def test_other_modes_become_rgb(image_format, mode):
    image = Image.fromarray(quarters()).convert(mode, palette=Image.Palette.ADAPTIVE)
    seen = shown(saved(image_format, image), max_pixels=64 * 48)
    assert is_like(seen.picture, quarters(64, 48))


@pytest.mark.parametrize(
    ("image_format", "dtype", "white"),
    [("PNG", "u2", 65_535), ("TIFF", ">u2", 65_535), ("TIFF", "u2", 4095), ("TIFF", "f4", 1)],
)
def test_deep_greys_keep_their_shades(image_format, dtype, white):
    ramp = np.tile(np.linspace(0, 1, 64), (48, 1))
    picture = shown(saved(image_format, (ramp * white).astype(dtype))).picture
    assert picture[..., 0] == pytest.approx(ramp * 255, abs=1)


def display_p3_profile():
    """An sRGB profile whose primaries are replaced by those of Display P3."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65_536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(
    ("image_format", "options"),
    [(name, {"icc_profile": display_p3_profile()}) for name in ("JPEG", "PNG", "HEIF")]
    + [("HEIF", {"color_primaries": 12, "transfer_characteristics": 13})],
    ids=["jpeg", "png", "heic", "heic with tags"],
)
def test_display_p3_becomes_srgb(image_format, options):
    picture = shown(saved(image_format, colour(200, 100, 80), **options)).picture
    assert picture[0, 0] == pytest.approx([215, 93, 73], abs=3)


def test_a_broken_colour_profile_is_ignored():
    assert is_like(shown(saved("JPEG", quarters(), icc_profile=b"x" * 200)).picture, quarters())


def test_every_page_of_a_scan_is_shown_at_its_own_size():
    pages = [colour(50, 50, 50), Image.new("1", (40, 90), 1), Image.new("L", (70, 30), 100)]
    seen = shown(saved("TIFF", *pages, compression="tiff_lzw"))
    assert (seen.info.shape, *seen.info.later_pages) == ((64, 48), (40, 90), (70, 30))
    assert [picture.shape[:2] for picture in seen.pictures] == [(48, 64), (90, 40), (30, 70)]
    assert (seen.shades, seen.warnings) == ([1, 5, 2], {})


def test_pages_that_do_not_fit_are_named():
    seen = shown(saved("TIFF", *greys(1, 2, 3, 4, 5)), max_pages=2)
    assert seen.shades == [1, 2]
    assert "has 5 pages" in seen.warnings["picture_not_seen"]
    assert "from page 3 on" in seen.warnings["picture_not_seen"]


def test_a_fax_is_not_squashed():
    data = saved("TIFF", Image.new("1", (204, 98)), compression="group3", dpi=(204, 98))
    assert shown(data).picture.shape == (204, 204, 3)


def tiff_with_thumbnails(*pages):
    """Each page is a pair of a picture and whether it is marked as a smaller copy of another."""
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as writer:
        for picture, is_a_copy in pages:
            tags = {ExifTags.Base.NewSubfileType: int(is_a_copy)}
            Image.fromarray(picture).save(writer, "TIFF", tiffinfo=tags)
            writer.newFrame()
        return file.getvalue()


def test_thumbnails_and_gain_maps_are_not_pages():
    first, second, extra = greys(1, 2, 5)
    scan = tiff_with_thumbnails((extra, True), (first, False), (extra, True), (second, False))
    assert shown(scan).shades == [1, 2]
    assert shown(saved("MPO", first, extra)).shades == [1]
    assert shown(saved("HEIF", first, thumbnails=[32])).shades == [1]


def test_the_preview_of_a_raw_photograph_is_not_passed_off_as_the_picture():
    assert set(shown(tiff_with_thumbnails((quarters(), True))).warnings) == {"unread_media"}


def test_the_main_image_of_a_heic_comes_first():
    assert shown(saved("HEIF", *greys(1, 2, 3), primary_index=1)).shades == [2, 1, 3]


def test_a_scan_that_is_cut_off_gives_its_whole_pages_and_a_warning():
    data = saved("TIFF", *greys(1, 2), NOISE, compression="tiff_lzw")
    seen = shown(data[:-5000])
    assert (seen.shades, set(seen.warnings)) == ([1, 2], {"truncated_media"})


@pytest.mark.parametrize("image_format", FORMATS)
def test_a_cut_off_image_is_never_a_plain_success(image_format):
    data = saved(image_format, NOISE)
    half = data[: len(data) // 2]
    if image_format in ("JPEG", "PNG"):
        seen = shown(half)
        assert set(seen.warnings) == {"truncated_media"}
        assert is_like(seen.picture[:16], shown(data).picture[:16])
    else:
        assert refusal(half).code == "unreadable_media"


@pytest.mark.parametrize("image_format", FORMATS)
@pytest.mark.parametrize("limit", [100, 3000])
def test_an_image_over_the_limit_is_refused(image_format, limit):
    data = saved(image_format, quarters())
    assert refusal(data, limits=MediaLimits(60, limit)).code == "frame_too_large"
    assert shown(data, limits=MediaLimits(60, 128 * 96 // 4)).pictures


def test_a_later_page_over_the_limit_is_refused():
    data = saved("TIFF", colour(0, 0, 0), quarters())
    assert refusal(data, limits=MediaLimits(60, 3000)).code == "frame_too_large"


def test_too_many_pages_or_bytes_are_refused(monkeypatch):
    monkeypatch.setattr(images, "MAX_PAGES", 2)
    assert shown(saved("TIFF", *greys(1, 2))).shades == [1, 2]
    assert "more than 2 pages" in refusal(saved("TIFF", *greys(1, 2, 3))).message
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 1000)
    assert refusal(saved("PNG", NOISE)).code == "file_too_large"


def test_pillows_other_formats_are_not_opened():
    assert "PostScript" in refusal(saved("EPS", quarters())).message
    assert refusal(saved("PCX", quarters())).code == "not_media"
