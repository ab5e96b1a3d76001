"""Conversations that are mixed from read speech, so that it is known who speaks when."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy import signal

from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.windows import runs

Turn = tuple[float, float, str]

SETTINGS = ("clean", "noise", "echo", "telephone", "two bands", "short answers")
MOST_SPEAKERS = 6

_FRAME = SAMPLE_RATE // 100
_LEAST_PAUSE_FRAMES = 25
_MOST_SECONDS_OF_A_SPEAKER = 30
_TELEPHONE_BAND = signal.butter(8, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")


@dataclass(frozen=True)
class Conversation:
    sound: Samples
    turns: list[Turn]


def phrases_of(sound: Samples) -> list[Samples]:
    """Cuts a clip at its pauses, leaves those out, and brings it to a common level."""
    levels = _levels(sound)
    floor, peak = np.percentile(levels, [5, 95])
    speaks = levels > max(peak - 30, floor + 0.3 * (peak - floor))
    for first, end in runs(~speaks):
        speaks[first:end] = first > 0 and end < len(speaks) and end - first < _LEAST_PAUSE_FRAMES
    sound = sound * np.float32(0.1 / 10 ** (peak / 20))
    return [sound[first * _FRAME : end * _FRAME] for first, end in runs(speaks) if end - first > 30]


def mix(
    readers: dict[str, list[Samples]], count: int, setting: str, random: Generator
) -> Conversation:
    """Has `count` of the readers take turns, interject and overlap. No phrase is said twice."""
    names = list(readers)
    # Readers who have read more are chosen more often, so that some people do most of the talking.
    weights = np.sqrt([min(sum(map(len, readers[name])), 60 * SAMPLE_RATE) for name in names])
    chosen = random.choice(names, count, replace=False, p=weights / weights.sum()).tolist()
    lines = {name: list(_lines(readers[name], random)) for name in chosen}
    if setting == "short answers" and count > 1:
        phrases = [phrase for phrase in readers[chosen[-1]] if len(phrase) > SAMPLE_RATE // 2]
        lines[chosen[-1]] = [_first_word(phrase) for phrase in phrases[: random.integers(2, 5)]]
    placed = list(_take_turns(lines, random))
    length = max(start + len(sound) for start, sound, _ in placed) + SAMPLE_RATE
    sound = np.zeros(length)
    for name in chosen:
        track = np.zeros(length)
        own = [(start, line) for start, line, who in placed if who == name]
        for start, line in own:
            track[start : start + len(line)] += line * signal.get_window(("tukey", 0.02), len(line))
        if setting == "echo":
            track = signal.fftconvolve(track, _room(random))[:length]
        if setting == "two bands" and (name == chosen[0] or random.random() < 0.3):
            # The first speaker changes to a telephone halfway, and some others only use one.
            change = own[len(own) // 2][0] if name == chosen[0] else 0
            track[change:] = by_telephone(track)[change:]
        sound += track * 10 ** (random.uniform(-4, 4) / 20)
    noise = signal.lfilter([1], [1, -0.9], random.normal(size=length))
    decibels = random.uniform(8, 18) if setting == "noise" else 45
    sound += noise * sound.std() / noise.std() / 10 ** (decibels / 20)
    sound = by_telephone(sound) if setting == "telephone" else sound
    turns = [(at / SAMPLE_RATE, (at + len(line)) / SAMPLE_RATE, who) for at, line, who in placed]
    return Conversation(np.asarray(0.7 * sound / np.abs(sound).max(), np.float32), turns)


def _levels(sound: Samples) -> Samples:
    frames = sound[: len(sound) // _FRAME * _FRAME].reshape(-1, _FRAME)
    power = np.convolve(np.square(frames).mean(axis=1), np.ones(3) / 3, "same")
    return np.asarray(10 * np.log10(power + 1e-10), np.float32)


def _quietest(sound: Samples, earliest: float, latest: float) -> int:
    first = int(earliest * 100)
    return (first + int(_levels(sound)[first : int(latest * 100)].argmin())) * _FRAME


def _first_word(phrase: Samples) -> Samples:
    return phrase[: _quietest(phrase, 0.35, 0.7)]


def _lines(phrases: list[Samples], random: Generator) -> Iterator[Samples]:
    """Yields what one person says in each turn. Some phrases give a word for an interjection."""
    left = random.uniform(0.3, 1) * _MOST_SECONDS_OF_A_SPEAKER * SAMPLE_RATE
    for index in np.roll(np.arange(len(phrases)), random.integers(len(phrases))):
        phrase, cuts = phrases[index], []
        if len(phrase) > 1.5 * SAMPLE_RATE and random.random() < 0.3:
            cuts.append(len(_first_word(phrase)))
        if len(phrase) > 5 * SAMPLE_RATE:
            cuts.append(_quietest(phrase, 2, len(phrase) / SAMPLE_RATE - 2))
        yield from (phrase[first:end] for first, end in pairwise([0, *cuts, len(phrase)]))
        if (left := left - len(phrase)) < 0:
            return


def _take_turns(
    lines: dict[str, list[Samples]], random: Generator
) -> Iterator[tuple[int, Samples, str]]:
    """Yields each line with its first sample and its speaker. A quarter of the changes overlap."""
    free_from = dict.fromkeys(lines, 0)
    end, previous = SAMPLE_RATE // 2, None
    while names := [name for name in lines if lines[name]]:
        weights = np.array([len(lines[name]) for name in names], float)
        name = str(random.choice(names, p=weights / weights.sum()))
        line = lines[name].pop(0)
        overlaps = previous not in (None, name) and random.random() < 0.25
        gap = -random.uniform(0.2, 1.5) if overlaps else random.uniform(0.1, 0.9)
        start = max(end + int(gap * SAMPLE_RATE), free_from[name])
        yield start, line, name
        free_from[name] = start + len(line)
        end, previous = max(end, free_from[name]), name


def _room(random: Generator) -> Samples:
    """Returns an impulse response: the direct sound, and an echo that decays by 60 dB."""
    length = int(random.uniform(0.3, 0.7) * SAMPLE_RATE)
    response = random.normal(size=length) * np.logspace(0, -3, length)
    response *= 10 ** (-random.uniform(0, 8) / 20) / np.linalg.norm(response)
    response[0] = 1
    return np.asarray(response / np.linalg.norm(response), np.float32)


def by_telephone(sound: np.ndarray) -> np.ndarray:
    """Limits the band, and rounds as G.711's mu-law does at 8 kHz."""
    narrow = signal.resample_poly(signal.sosfilt(_TELEPHONE_BAND, sound), 1, 2)
    coded = np.rint(127 * np.sign(narrow) * np.log1p(255 * np.abs(narrow)) / np.log(256))
    decoded = np.sign(coded) * (256 ** (np.abs(coded) / 127) - 1) / 255
    return np.asarray(signal.resample_poly(decoded, 2, 1)[: len(sound)])
