"""Pure functions that find where the language changes within a window.

A model writes a window in one language, and skips or translates speech in any other. Detecting the
language of every utterance would multiply the requests. So that is only done when a second language
shows as the runner-up of the window's detection, or as unlikely words.
"""

import math
from collections.abc import Iterator
from itertools import groupby

from omnispool.models.thresholds import Thresholds
from omnispool_worker.media.audio.pauses import utterances
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Block, Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.languages import (
    count_as_one,
    detected_languages,
    weight_of,
)
from omnispool_worker.pipeline.transcription.measures import ended_well, is_not_speech
from omnispool_worker.pipeline.transcription.recognizer import Recognition

# Stands in for the probability of a language that is not among the few that a detection reports.
_UNLISTED = 0.001


def check_mixed_languages(recognition: Recognition, criteria: Criteria) -> Iterator[Finding]:
    """Finds signs of a second language. The finding's window is the utterance to examine first."""
    limits = criteria.thresholds
    pieces = utterances(recognition.window) if recognition.language_probabilities else []
    if len(pieces) < 2:
        return
    scored = [(_logprob_in(piece, recognition, limits), piece) for piece in pieces]
    if not _has_rival(recognition, criteria, limits.rival_lead):
        # Suspect only utterances with improbable words, which may be a translation. One with no
        # words (-inf) is retried anyway as a gap, and that reveals its language.
        scored = [pair for pair in scored if -math.inf < pair[0] < limits.translated_logprob]
    if scored:
        _, suspect = min(scored, key=lambda pair: pair[0])
        block = Block(recognition.window, recognition.passages)
        yield Finding(Problem.MIXED_LANGUAGES, suspect, block)


def is_false_alarm(recognition: Recognition, detection: Recognition, criteria: Criteria) -> bool:
    """Says whether the detection of the most suspect utterance clears the whole window."""
    usual = next(iter(detected_languages(recognition, criteria)))
    return (
        next(iter(_evidence(detection, usual, criteria)), usual) == usual
        and _logprob_in(detection.window, recognition, criteria.thresholds) > -math.inf
        and not _has_rival(recognition, criteria, lead=math.inf)
    )


def parts_by_language(
    recognition: Recognition, detections: list[Recognition], criteria: Criteria
) -> list[tuple[Window, str]]:
    """Cuts the window where its language changes, given a detection for each utterance in order."""
    usual = next(iter(detected_languages(recognition, criteria)))
    evidence = [_evidence(detection, usual, criteria) for detection in detections]
    seconds = [detection.window.voiced_seconds for detection in detections]
    languages = likeliest_languages(evidence, seconds, usual, criteria.thresholds)
    parts, start = [], 0
    for language, run in groupby(zip(languages, detections, strict=True), key=lambda pair: pair[0]):
        end = start + sum(len(detection.window) for _, detection in run)
        parts.append((recognition.window[start:end], language))
        start = end
    return parts


def likeliest_languages(
    evidence: list[dict[str, float]], seconds: list[float], usual: str, limits: Thresholds
) -> list[str]:
    """Returns a language for each utterance, by the Viterbi algorithm with a cost for a change."""
    languages = dict.fromkeys([usual, *(next(iter(each), usual) for each in evidence)])
    paths: dict[str, tuple[float, list[str]]] = {code: (0.0, []) for code in languages}
    for chances, length in zip(evidence, seconds, strict=True):
        weight = length / max(length, limits.sure_language_seconds)
        best_score, best_path = max(paths.values(), key=lambda path: path[0])
        for code, (score, path) in paths.items():
            if score < best_score - limits.language_change_cost:
                score, path = best_score - limits.language_change_cost, best_path
            logprob = math.log(max(chances.get(code, 0), _UNLISTED))
            paths[code] = (score + weight * logprob, [*path, code])
    return max(paths.values(), key=lambda path: path[0])[1]


def _has_rival(recognition: Recognition, criteria: Criteria, lead: float) -> bool:
    """Says whether the detection's second likeliest language may also be spoken in the window.

    It must be likely in itself, or `lead` times as likely as all lower-ranked languages together.
    """
    limits = criteria.thresholds
    (top, top_chance), *others = detected_languages(recognition, criteria).items()
    for code, chance in others:
        is_unreliable = weight_of(code, criteria) < 1
        enough = limits.faint_unreliable_rival if is_unreliable else limits.faint_rival
        if chance >= enough and not count_as_one(code, top, criteria):
            is_strong = chance >= min(limits.strong_rival, top_chance / 2)
            return is_strong or chance / lead >= 1 - top_chance - chance
    return False


def _evidence(detection: Recognition, usual: str, criteria: Criteria) -> dict[str, float]:
    """Returns the probability of each language for an utterance, likeliest first.

    A near relative of `usual`, as Urdu is of Hindi, is counted as `usual`.
    """
    merged: dict[str, float] = {}
    if not is_not_speech(detection, criteria.thresholds):
        for code, chance in detected_languages(detection, criteria).items():
            name = usual if count_as_one(code, usual, criteria) else code
            merged[name] = merged.get(name, 0) + chance
    return dict(sorted(merged.items(), key=lambda item: -item[1]))


def _logprob_in(utterance: Window, recognition: Recognition, limits: Thresholds) -> float:
    """Returns the mean logprob of an utterance's text, or -inf if it is mostly untranscribed."""
    start, end = utterance.bounds
    seconds = total = 0.0
    for passage in recognition.passages if ended_well(recognition, limits) else []:
        first, last = passage.window.bounds
        shared = max(0, min(end, last) - max(start, first))
        seconds, total = seconds + shared, total + shared * passage.mean_logprob
    return total / seconds if seconds > (end - start) / 2 else -math.inf
