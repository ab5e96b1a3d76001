"""Pure checks of a transcript against its sound. Each yields problems with their ranges."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from omnispool.models.thresholds import Thresholds
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.pauses import pauses
from omnispool_worker.media.audio.windows import Window, runs
from omnispool_worker.pipeline.transcription.findings import Block, Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.foreign_speech import check_foreign_speech
from omnispool_worker.pipeline.transcription.language_changes import check_mixed_languages
from omnispool_worker.pipeline.transcription.languages import (
    check_doubtful_language,
    check_unexpected_language,
)
from omnispool_worker.pipeline.transcription.measures import (
    clear_voice_seconds,
    is_not_speech,
    letters,
    loops,
)
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition


def find_problems(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    """Runs every check, beginning with those whose retry replaces the whole transcript."""
    limits = criteria.thresholds
    # `check_speech` needs language probabilities that were detected from the sound. A model that
    # cannot be told the language has them only from its text. For such a model, check only the
    # language detector's results, which are the recognitions without passages.
    if criteria.voice_means_words and (criteria.takes_language or not recognition.passages):
        yield from check_speech(recognition, limits)
    if criteria.takes_language:
        yield from check_mixed_languages(recognition, criteria)
        yield from check_doubtful_language(recognition, criteria)
    else:
        yield from check_foreign_speech(recognition, criteria)
    yield from check_ending(recognition, limits)
    if criteria.voice_means_words:
        yield from check_skipped_sentence(recognition, limits)
    if criteria.takes_language:
        yield from check_unexpected_language(recognition, criteria)
    if criteria.voice_means_words:
        yield from check_passages(recognition, limits)
    else:
        yield from check_gaps(recognition, recognition.window, limits)


def check_speech(recognition: Recognition, limits: Thresholds) -> Iterator[Finding]:
    if is_not_speech(recognition, limits):
        is_brief = recognition.window.voiced_seconds < limits.min_word_seconds
        problem = Problem.BRIEF_NOISE if is_brief else Problem.NOT_SPEECH
        yield Finding.in_all_of(recognition, problem)


def check_ending(recognition: Recognition, limits: Thresholds) -> Iterator[Finding]:
    if loops(recognition, limits):
        yield Finding.in_all_of(recognition, Problem.LOOP)
    elif recognition.finish != "stop":
        yield Finding.in_all_of(recognition, Problem.CUT_OFF)
    elif not recognition.passages:
        yield Finding.in_all_of(recognition, Problem.NO_WORDS)


def check_skipped_sentence(recognition: Recognition, limits: Thresholds) -> Iterator[Finding]:
    if any(word.times for passage in recognition.passages for word in passage.words):
        # If each word has its own times, a skipped sentence cannot shift the others. So there is no
        # need to retry the whole transcript: `check_gaps` reports just the gap.
        return
    gaps = check_gaps(recognition, recognition.window, limits)
    seconds = sum(clear_voice_seconds(gap.window, limits) for gap in gaps)
    if recognition.passages and seconds >= limits.skipped_sentence_seconds:
        yield Finding.in_all_of(recognition, Problem.SKIPPED_SENTENCE)


def check_gaps(recognition: Recognition, within: Window, limits: Thresholds) -> Iterator[Finding]:
    """Finds the voice that no passage covers, in a part of the recognition's window."""
    window = recognition.window
    uncovered = np.isin(window.sources, within.sources)
    for passage in recognition.passages:
        uncovered[recognition.frames_of(passage)] = False
    for start, end in runs(uncovered):
        if (gap := window[start:end]).voiced_seconds >= limits.min_gap_seconds:
            yield Finding(Problem.GAP, gap, Block(gap, []))


def check_passages(recognition: Recognition, limits: Thresholds) -> Iterator[Finding]:
    """Judges each passage, and finds the gaps around it."""
    for block in _blocks(recognition, limits):
        for passage in block.passages:
            if _is_slower_than(limits.impossible_speech_rate, passage, limits):
                yield Finding(Problem.FAR_TOO_FEW_WORDS, passage.window, block)
                continue
            if _may_lack_a_take(passage, limits) or _may_lack_a_reply(passage, limits):
                yield Finding(Problem.FEW_WORDS, passage.window, block)
            if _is_guessed(passage, limits):
                yield Finding(Problem.GUESSED_WORDS, passage.window, block)
        yield from check_gaps(recognition, block.window, limits)


def _blocks(recognition: Recognition, limits: Thresholds) -> list[Block]:
    """Divides the window at each pause in which a passage ends."""
    window, passages = recognition.window, recognition.passages
    pause_frames = [pause.frame for pause in pauses(window)]
    tolerance = limits.time_tolerance_seconds / FRAME_SECONDS
    cuts = [(0, 0)]  # each is a frame, and the index of the first passage after it
    for index, (before, after) in enumerate(pairwise(map(recognition.frames_of, passages)), 1):
        earliest, latest = before.stop - tolerance, after.start + tolerance
        if near := [f for f in pause_frames if earliest <= f <= latest and f > cuts[-1][0]]:
            cuts.append((min(near, key=lambda frame: abs(frame - before.stop)), index))
    return [
        Block(window[start:end], passages[first:last])
        for (start, first), (end, last) in pairwise([*cuts, (len(window), len(passages))])
    ]


def _is_slower_than(rate: float, passage: Passage, limits: Thresholds) -> bool:
    seconds = clear_voice_seconds(passage.window, limits)
    return seconds >= limits.min_judged_seconds and letters([passage]) < rate * seconds


def _may_lack_a_take(passage: Passage, limits: Thresholds) -> bool:
    """Says whether the model may have written a repeated sentence only once.

    The signs are few letters for the length of the speech, and a pause within it.
    """
    return _is_slower_than(limits.low_speech_rate, passage, limits) and bool(pauses(passage.window))


def _may_lack_a_reply(passage: Passage, limits: Thresholds) -> bool:
    """Says whether a passage with fewer words than usual seems to span two speakers' turns.

    Models easily skip a short turn, which takes too little time to show in the speech rate alone.
    """
    window = passage.window
    if letters([passage]) >= limits.usual_speech_rate * clear_voice_seconds(window, limits):
        return False
    for pause in pauses(window):
        if pause.seconds >= limits.turn_pause_seconds:
            sides = (window[: pause.frame], window[pause.frame :])
            quiet, loud = sorted(float(np.square(s.frames[s.voiced]).mean()) for s in sides)
            is_apart = (
                loud > limits.turn_power_ratio * quiet
                or pause.seconds > limits.turn_silence_seconds
            )
            shorter = min(clear_voice_seconds(side, limits) for side in sides)
            if is_apart and shorter >= limits.min_reply_seconds:
                return True
    return False


def _is_guessed(passage: Passage, limits: Thresholds) -> bool:
    is_long = clear_voice_seconds(passage.window, limits) >= limits.min_warning_seconds
    return is_long and passage.mean_logprob < limits.guessed_logprob
