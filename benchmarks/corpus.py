"""Recordings with reference transcripts, and the word error rate against them."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import av
import jiwer
import numpy as np

from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples


@dataclass(frozen=True)
class Clip:
    path: Path
    reference: str


def load_clips(folder: Path) -> list[Clip]:
    """Returns the folder's clips that have a reference transcript.

    References come from LibriSpeech's `*.trans.txt` files, or from a `references.tsv` in the folder
    or its parent.
    """
    references = {}
    for listing in folder.rglob("*.trans.txt"):
        references |= dict(line.split(" ", 1) for line in listing.read_text().splitlines())
    for table in (folder / "references.tsv", folder.parent / "references.tsv"):
        if table.exists():
            rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
            references |= {Path(row["file"]).stem: row["transcript"] for row in rows}
    audio = (p for p in sorted(folder.rglob("*")) if p.suffix in (".flac", ".wav", ".ogg", ".mp3"))
    return [Clip(path, references[path.stem]) for path in audio if path.stem in references]


def read_samples(path: Path) -> Samples:
    """Decodes with plain PyAV, so that the other tools' input does not depend on our decoder."""
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(str(path)) as container:
        frames = [*container.decode(audio=0), None]
    return np.concatenate([out.to_ndarray()[0] for f in frames for out in resampler.resample(f)])


@cache
def _normaliser() -> Any:
    from huggingface_hub import hf_hub_download
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    spellings = Path(hf_hub_download("openai/whisper-tiny", "normalizer.json")).read_text()
    return EnglishTextNormalizer(json.loads(spellings))


def normalise(text: str) -> str:
    return _normaliser()(text)


def word_error_rate(references: list[str], transcripts: list[str]) -> float:
    """Returns the word error rate in percent, after Whisper's English normaliser."""
    return 100 * jiwer.wer(*(list(map(normalise, texts)) for texts in (references, transcripts)))
