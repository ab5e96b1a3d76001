"""Telephone audio formats that have no header, and are recognised by file extension alone."""

from typing import NamedTuple


class HeaderlessFormat(NamedTuple):
    """How to read a file of raw mono audio."""

    description: str
    demuxer: str  # FFmpeg's name for the format, or "vox", which FFmpeg has no demuxer for
    sample_rate: int


_GSM = HeaderlessFormat("GSM 06.10", "gsm", 8000)
_MU_LAW = HeaderlessFormat("G.711 µ-law", "mulaw", 8000)
_A_LAW = HeaderlessFormat("G.711 A-law", "alaw", 8000)
# Asterisk's extensions give the rate in kHz, as in .sln16. Plain .sln is 8 kHz.
_LINEAR_RATES = {"": 8000, "12": 12_000, "16": 16_000, "24": 24_000, "32": 32_000, "44": 44_100,
                 "48": 48_000}  # fmt: skip

HEADERLESS_FORMATS = {
    "gsm": _GSM,
    "g722": HeaderlessFormat("G.722", "g722", 16_000),
    "g729": HeaderlessFormat("G.729", "g729", 8000),
    "vox": HeaderlessFormat("Dialogic ADPCM", "vox", 8000),
    **dict.fromkeys(["ulaw", "mulaw", "ul", "pcmu"], _MU_LAW),
    **dict.fromkeys(["alaw", "al", "pcma"], _A_LAW),
    **{
        f"sln{ending}": HeaderlessFormat("16-bit little-endian samples", "s16le", rate)
        for ending, rate in _LINEAR_RATES.items()
    },
}
