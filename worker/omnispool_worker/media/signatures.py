"""Recognises a file's type from its first bytes."""

import re

from omnispool.telephony import HEADERLESS_FORMATS
from omnispool_worker.media.decoder.block_file import BlockFile

HEAD_BYTES = 512

# The signatures of media formats that have a file header. Each is too long to occur by chance
# inside audio data.
_HEADERS = [
    rb"(?:RIFF|RF64)....(?:WAVE|AVI )",
    rb"riff\.\x91\xcf\x11",  # Wave64
    rb"FORM....AIF[FC]",
    rb"\0\0\0.ftyp",
    rb"OggS\0\x02\0{8}",
    rb"fLaC[\0\x80]\0\0\x22",
    rb"\x1aE\xdf\xa3.{1,8}B\x86",  # Matroska and WebM
    rb"caff\0\x01\0\0",
    rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}",
    rb"#!AMR(?:-WB)?\n",
    rb"0&\xb2u\x8ef\xcf\x11",  # ASF
    rb"\.snd\0\0\0",
    rb"FLV\x01.\0\0\0\x09",
    rb"TTA1\x01\0",
    rb"wvpk....[\x02-\x10]\x04",
]
START_OF_MEDIA = re.compile(b"|".join(_HEADERS), re.DOTALL)

# Pillow may open only these formats. It supports others, but EPS would make it run Ghostscript.
_IMAGE_FORMATS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "WEBP": rb"RIFF....WEBP",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "PPM": rb"P[1-6]\s+[#\d]",
    "JPEG2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "AVIF": rb"....ftyp(?:(?:mif1|msf1)(?:....){1,8})?avi[fs]",
    # Match only the `ftyp` brands of still images. HEIF image sequences are left to FFmpeg.
    "HEIF": rb"....ftyp(?:hei[cxms]|mif1)",
}

_TEXT_START = rb"(?i)(?:\xef\xbb\xbf)?\s*"
_NOT_THE_FILE_ITSELF = "Give the address of the file itself, and not of a page that shows it."
_OTHER_KINDS = [
    (_TEXT_START + rb"(?:#EXTM3U|ffconcat|\[playlist]|(?:<\?xml[^>]*>\s*)?<MPD)",
     "is a playlist, which only names other files. Send the recording itself."),
    (_TEXT_START + rb"(?:<[!?][^>]*>\s*)*<(?:!doctype html|html|head|body|meta|script|title)",
     f"is a web page, such as a sign-in or sharing page. {_NOT_THE_FILE_ITSELF}"),
    (_TEXT_START + rb"(?:<\?xml|<Error>)",
     "is an XML document, and not a recording. It may be a server's error message."),
    (_TEXT_START + rb'(?:\[\s*)?\{\s*"',
     "is JSON, and not a recording. It may be a server's error message, or a manifest."),
    (rb"version https://git-lfs",
     "is a Git LFS pointer. Fetch the recording with `git lfs pull`."),
    (rb"\0\0\0\x0cJXL |8BPS\0|%!PS|\xc5\xd0\xd3\xc6",
     "is a JPEG XL, Photoshop or PostScript image, which cannot be read. Save it as PNG or JPEG."),
    (rb"%PDF-", "is a PDF document, and not a recording."),
    (rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(?:\[Content_Types]|_rels/|docProps/|mimetype)",
     "is an office document, and not a recording."),
    (rb"PK\x03\x04|PK\x05\x06", "is a zip archive. Unpack it, and send the recordings inside."),
    (rb"\x1f\x8b\x08|7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|.{257}ustar",
     "is an archive or a compressed file. Unpack it, and send the recordings inside."),
]  # fmt: skip


def image_formats(file: BlockFile, extension: str) -> list[str]:
    """Returns Pillow's names for the image formats that the file may be in, the likeliest first."""
    if extension in HEADERLESS_FORMATS:  # raw samples can begin with the same bytes as a JPEG
        return []
    head = file.read_at(0, HEAD_BYTES)
    return [name for name, start in _IMAGE_FORMATS.items() if re.match(start, head, re.DOTALL)]


def other_kind_of_file(head: bytes) -> str | None:
    """Recognises common files that are not media, and returns the text of the error to show."""
    for pattern, predicate in _OTHER_KINDS:
        if re.match(pattern, head, re.DOTALL):
            return predicate
    return "is text, and not a recording." if _is_text(head) else None


def _is_text(head: bytes) -> bool:
    """Returns whether the bytes are printable UTF-8 that contains white space.

    White space is required because raw telephone audio can consist of printable bytes too.
    """
    text = head.decode(errors="replace").rstrip("\ufffd").lstrip("\ufeff")
    words = "".join(text.split())
    return words != text and words.isprintable() and "\ufffd" not in words
