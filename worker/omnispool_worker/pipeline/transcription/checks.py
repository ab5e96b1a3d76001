"""Pure checks of a transcript against its sound. Each yields problems with their ranges."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from omnispool.models.thresholds import Thresholds
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.pauses import pauses
from omnispool_worker.media.audio.windows import Window, runs
from omnispool_worker.pipeline.transcription.findings import Block, Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.language_changes import check_mixed_languages
from omnispool_worker.pipeline.transcription.languages import (
    check_doubtful_language,
    check_unexpected_language,
)
from omnispool_worker.pipeline.transcription.measures import (
    clear_voice_seconds,
    has_far_too_few_words,
    has_weak_voice,
    is_not_speech,
    letters,
    loops,
)
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition


def find_problems(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    """Runs every check, beginning with those whose retry replaces the whole transcript."""
    limits = criteria.thresholds
    if criteria.voice_means_words:
        yield from check_speech(recognition, limits)
    yield from check_mixed_languages(recognition, criteria)
    yield from check_doubtful_language(recognition, criteria)
    yield from check_ending(recognition, limits)
    if criteria.voice_means_words:
        yield from check_skipped_sentence(recognition, limits)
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
        is_announced = recognition.says_more_follows and end == len(window)
        enough = limits.min_announced_gap_seconds if is_announced else limits.min_gap_seconds
        if (gap := window[start:end]).voiced_seconds >= enough:
            yield Finding(Problem.GAP, gap, Block(gap, []))


def check_passages(recognition: Recognition, limits: Thresholds) -> Iterator[Finding]:
    """Judges each passage, and finds the gaps around it."""
    problems = _problems_of_passages(recognition.passages, limits)
    for block in _blocks(recognition, problems, limits):
        for passage in block.passages:
            if problem := problems[passage]:
                yield Finding(problem, passage.window, block)
        for passage in block.passages:
            if problems[passage] is not Problem.FAR_TOO_FEW_WORDS and _is_guessed(passage, limits):
                yield Finding(Problem.GUESSED_WORDS, passage.window, block)
        yield from check_gaps(recognition, block.window, limits)


def may_hold_two_takes(recognition: Recognition, limits: Thresholds) -> bool:
    """Says whether a doubtful passage bridges a pause as long as one between sentences."""
    return any(
        problem and any(p.seconds >= limits.turn_pause_seconds for p in pauses(passage.window))
        for passage, problem in _problems_of_passages(recognition.passages, limits).items()
    )


def _blocks(
    recognition: Recognition, problems: dict[Passage, Problem | None], limits: Thresholds
) -> list[Block]:
    """Divides the window at each pause in which a passage ends."""
    window, passages = recognition.window, recognition.passages
    pause_frames = [pause.frame for pause in pauses(window)]
    tolerance = limits.time_tolerance_seconds / FRAME_SECONDS
    cuts = [(0, 0)]  # each is a frame, and the index of the first passage after it
    for index, (before, after) in enumerate(pairwise(map(recognition.frames_of, passages)), 1):
        earliest, latest = before.stop - tolerance, after.start + tolerance
        near = [f for f in pause_frames if earliest <= f <= latest and f > cuts[-1][0]]
        # An echo comes of times that have drifted, so it stays in one block with its original.
        if near and problems[passages[index]] is not Problem.ECHO:
            cuts.append((min(near, key=lambda frame: abs(frame - before.stop)), index))
    return [
        Block(window[start:end], passages[first:last])
        for (start, first), (end, last) in pairwise([*cuts, (len(window), len(passages))])
    ]


def _problems_of_passages(
    passages: list[Passage], limits: Thresholds
) -> dict[Passage, Problem | None]:
    rates = {
        passage: letters([passage]) / seconds
        for passage in passages
        if (seconds := clear_voice_seconds(passage.window, limits)) >= limits.min_judged_seconds
    }
    speakers_rate = max(rates.values()) if len(rates) > 2 else np.inf
    low_rate = min(limits.low_speech_rate, limits.share_of_speakers_rate * speakers_rate)
    problems: dict[Passage, Problem | None] = {}
    previous_text = ""
    for passage in passages:
        window, text = passage.window, re.sub(r"\W", "", passage.text.casefold())
        is_slow = rates.get(passage, low_rate) < low_rate and pauses(window)
        if has_far_too_few_words(window, [passage], limits):
            problems[passage] = Problem.FAR_TOO_FEW_WORDS
        elif is_slow or _may_lack_a_reply(passage, limits):
            problems[passage] = Problem.FEW_WORDS
        elif len(text) >= limits.min_echo_letters and previous_text.endswith(text):
            problems[passage] = Problem.ECHO
        elif window.voiced_seconds >= limits.min_judged_seconds and has_weak_voice(window):
            problems[passage] = Problem.WEAK_VOICE
        else:
            problems[passage] = None
        previous_text = text
    return problems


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
