"""Telling who said what: by voice, or by channel."""

import asyncio
import base64
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, product
from string import ascii_uppercase

import numpy as np

from omnispool.schemas.results import Notice, Result, Segment, Turn, WarningCode, Word
from omnispool.transcripts.speakers import set_turns
from omnispool.words import ends_a_phrase, ends_a_sentence
from omnispool_worker.helper_models.messages import (
    HELPER_MESSAGES,
    Diarization,
    FindVoices,
    SettleSpeakers,
)
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.regrouping import split_by_speaker

_LONGEST_PAUSE_IN_A_TURN_SECONDS = 0.5


async def find_window_voices(attempt: Attempt, window: Window) -> str:
    """Returns the window's voices in Base64, so that a checkpoint can store them as JSON."""
    weights = attempt.model_helpers.weights
    command = FindVoices(await weights("segmentation"), await weights("embedding"), window)
    voices = await attempt.ask_model_helper("speakers", command)
    return base64.b64encode(HELPER_MESSAGES.encode(voices)).decode()


async def name_voices(attempt: Attempt, result: Result, voices: list[str]) -> None:
    """Clusters the voices of all windows into speakers, and gives each word its speaker."""
    spec = attempt.spec
    result.turns, result.speakers = [], []
    if not result.segments:
        return
    embedding = await attempt.model_helpers.weights("embedding")

    def command() -> SettleSpeakers:
        words = [word for segment in result.segments for word in segment.words or []]
        return SettleSpeakers(
            windows=list(map(base64.b64decode, voices)),
            word_times_ms=np.rint([(1000 * w.start, 1000 * w.end) for w in words]).astype(np.int64),
            word_ends=np.array([ends_a_phrase(w.word) + ends_a_sentence(w.word) for w in words]),
            same_voice_distance=embedding.entry.same_voice_distance,
            min_speakers=spec.min_speakers,
            max_speakers=spec.max_speakers,
        )

    # The loops over words run in threads, since a day's recording has a quarter of a million.
    found = await attempt.ask_model_helper("speakers", await asyncio.to_thread(command))
    await asyncio.to_thread(_apply, found, result, spec.speaker_names or [])
    if len(result.speakers) < (spec.min_speakers or 0):
        message = (
            f"There is too little speech to tell {spec.min_speakers} voices apart. "
            f"{len(result.speakers)} could be found."
        )
        result.warnings.append(Notice(code=WarningCode.FEWER_SPEAKERS, message=message))
    elif found.other_count:
        message = (
            f"The count of speakers is in doubt: it is {len(result.speakers)} here, and may be "
            f"{found.other_count}. If you know it, set `min_speakers` and `max_speakers`."
        )
        result.warnings.append(Notice(code=WarningCode.UNCERTAIN_SPEAKERS, message=message))


def _apply(found: Diarization, result: Result, chosen_names: list[str]) -> None:
    speakers = sorted({speaker for _, _, speaker in found.turns})
    names = _names(speakers, chosen_names)
    words = (word for segment in result.segments for word in segment.words or [])
    for word, speaker in zip(words, found.word_speakers, strict=True):
        word.speaker = names[speaker]
    result.segments = [piece for segment in result.segments for piece in split_by_speaker(segment)]
    (read,) = result.inputs
    turns = [
        Turn(start=max(start, read.start or 0), end=min(end, read.end), speaker=names[speaker])
        for start, end, speaker in found.turns
        if start < read.end
    ]
    set_turns(result, turns, names.values())


def name_channels(result: Result, chosen_names: list[str]) -> None:
    """Makes each split channel a speaker."""
    channels = dict.fromkeys(segment.channel or 0 for segment in result.segments)
    names = _names(channels, chosen_names)
    turns: list[Turn] = []
    latest: dict[str, Turn] = {}
    for segment in result.segments:
        name = segment.speaker = names[segment.channel or 0]
        for word in segment.words or []:
            word.speaker = name
        spans: Sequence[Word | Segment] = segment.words or [segment]
        for spoken in spans:
            if (
                name in latest
                and spoken.start - latest[name].end < _LONGEST_PAUSE_IN_A_TURN_SECONDS
            ):
                latest[name].end = max(latest[name].end, spoken.end)
            else:
                latest[name] = Turn(start=spoken.start, end=spoken.end, speaker=name)
                turns.append(latest[name])
    set_turns(result, turns, names.values())


def letters() -> Iterator[str]:
    return ("".join(name) for size in count(1) for name in product(ascii_uppercase, repeat=size))


def _names(in_order: Iterable[int], chosen_names: list[str]) -> dict[int, str]:
    """Names speakers. One without a chosen name gets a letter: A to Z, then AA and so on."""
    unused, chosen = letters(), dict(enumerate(chosen_names))
    names = {}
    for person in in_order:
        letter = next(unused)
        while person not in chosen and letter in chosen_names:
            letter = next(unused)
        names[person] = chosen.get(person, letter)
    return names
