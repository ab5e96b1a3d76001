"""Has Piper's voices act a call. Piper says how long each sound took, which times the details."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

from benchmarks.accuracy.redaction.scripts import CONTINUED, Phrase, Turn
from omnispool_worker.media.audio.mixing import Samples
from tests.support.media import RATE, encode

_VOICES = [
    "en_US/ljspeech/medium/en_US-ljspeech-medium",
    "en_US/john/medium/en_US-john-medium",
    "en_US/kristin/medium/en_US-kristin-medium",
    "en_GB/cori/high/en_GB-cori-high",
]
_PAUSE_SECONDS, _NOISE_LEVEL, _TELEPHONE_RATE = 0.4, 0.002, 8000


@dataclass
class Part:
    """An unbroken part of a detail, with the words that were said just before and after it."""

    text: str
    start: float
    end: float
    neighbours: str


@dataclass
class Detail:
    kind: str
    parts: list[Part]


@dataclass
class Recording:
    path: Path
    details: list[Detail]


@cache
def _voice(index: int) -> PiperVoice:
    onnxruntime.set_seed(index)
    name = f"en/{_VOICES[index % len(_VOICES)]}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return PiperVoice.load(hf_hub_download("rhasspy/piper-voices", name), include_alignments=True)


def record(turns: list[Turn], number: int, path: Path) -> Recording:
    """The call's number chooses its voices, and every other call gets a telephone's sound."""
    sounds, details, now = [], list[Detail](), 0.0
    phrases = [phrase for turn in turns for phrase in turn]
    times: list[tuple[float, float]] = []
    for index, turn in enumerate(turns):
        voice = _voice((number // 2 + index % 2) % len(_VOICES))
        sound, spans = _speak(voice, turn)
        times += [(now + start, now + end) for start, end in spans]
        sounds.append(np.pad(sound, (0, round(_PAUSE_SECONDS * RATE))))
        now += len(sounds[-1]) / RATE
    for index, phrase in enumerate(phrases):
        if phrase.kind:
            public = [each.text for each in phrases[max(0, index - 2) : index + 3] if not each.kind]
            if phrase.kind != CONTINUED:
                details.append(Detail(phrase.kind, []))
            details[-1].parts.append(Part(phrase.text, *times[index], " ".join(public)))
    whole = np.concatenate(sounds)
    whole += np.random.default_rng(number).normal(0, _NOISE_LEVEL, len(whole))
    codec, rate = ("pcm_mulaw", _TELEPHONE_RATE) if number % 2 else ("pcm_s16le", RATE)
    path.write_bytes(encode("wav", codec, soxr.resample(whole, RATE, rate), rate=rate))
    return Recording(path, details)


def _speak(voice: PiperVoice, turn: Turn) -> tuple[Samples, list[tuple[float, float]]]:
    """Says the turn in one breath, and returns the sound with each phrase's start and end."""
    phonemes, places = list[str](), []
    for phrase in turn:
        own = list(_phonemes(voice, phrase))
        phonemes += [" "] * bool(phonemes and own[0] not in ".,?")
        places.append((len(phonemes), len(phonemes) + len(own)))
        phonemes += own
    ids = voice.phonemes_to_ids(phonemes)
    sound, lengths = voice.phoneme_ids_to_audio(ids, include_alignments=True)
    # The ids open with a start mark, and a padding follows that and every phoneme.
    starts = np.cumsum(lengths)[1::2] / voice.config.sample_rate
    sound = soxr.resample(0.5 * sound / np.abs(sound).max(), voice.config.sample_rate, RATE)
    return sound, [(float(starts[first]), float(starts[after])) for first, after in places]


def _phonemes(voice: PiperVoice, phrase: Phrase) -> Iterator[str]:
    text = phrase.text.strip()
    if text[0] in ".,?":
        yield text[0]
        text = text[1:].strip()
    if phrase.kind:
        text = re.sub(r"\bA (?=as|for|like)", "eigh ", text)  # or the letter is read as the article
    for index, sentence in enumerate(voice.phonemize(text) if text else []):
        yield from [" "] * bool(index or phrase.text[0] in ".,?")
        yield from "".join(sentence).strip()
