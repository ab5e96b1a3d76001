"""Finding where the language changes within a window.

A model writes a window in one language, and skips or translates the rest. But a second language
shows as the runner-up of its detection, or in unlikely words, so only then
are the utterances asked about one by one.
"""

import math
from itertools import groupby

from omnispool_worker.media.audio.pauses import utterances
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import all_of
from omnispool_worker.pipeline.transcription.checks import is_not_speech
from omnispool_worker.pipeline.transcription.languages import (
    count_as_one,
    heard_languages,
    weight_of,
)
from omnispool_worker.pipeline.transcription.recognizers.prompted import Draft, Drafter

_FAINT_RIVAL, _STRONG_RIVAL = 0.003, 0.25
_ABOVE_ALL_OTHERS, _FAR_ABOVE_ALL_OTHERS = 1.5, 3
_UNLIKELY_RIVAL = 0.1  # for a language that the model names too readily
_POOR_LOGPROB = -0.9
# A rival that one utterance has at least this much of, beside the whole window, is an accent.
_SHARE_FOR_AN_ACCENT = 0.2
# These are in units of log-probability.
_COST_OF_A_CHANGE, _UNLISTED = 1.2, math.log(0.001)
_SECONDS_FOR_FULL_WEIGHT = 3


async def stretches_by_language(drafter: Drafter, draft: Draft) -> list[tuple[Window, str]]:
    """Returns the window cut where its language changes, or nothing if it does not."""
    believed = heard_languages(drafter, draft)
    top, rival = next(iter(believed), None), _rival(drafter, believed)
    pieces = utterances(draft.window) if top else []
    if top is None or len(pieces) == 1:
        return []
    logprobs = [_logprob_of(piece, draft) for piece in pieces]
    worst = logprobs.index(min(logprobs))
    rival_chance = believed.get(rival, 0)

    def stands_out(factor: float) -> bool:
        """Noise and accents spread their doubt over many languages. A second language does not."""
        rest = 1 - believed[top] - rival_chance
        return bool(rival) and rival_chance >= min(_STRONG_RIVAL, factor * rest, believed[top] / 2)

    # An utterance with no words at all is decoded again anyway, which shows its language.
    has_poor_words = any(-math.inf < value < _POOR_LOGPROB for value in logprobs)
    if not stands_out(_ABOVE_ALL_OTHERS):
        if not has_poor_words:
            return []
        worst = logprobs.index(min(value for value in logprobs if value > -math.inf))
    first = _evidence(drafter, await drafter.probe(pieces[worst]), top)
    if next(iter(first), top) == top and logprobs[worst] > -math.inf:
        is_accent = _SHARE_FOR_AN_ACCENT * rival_chance <= first.get(rival, 0) < _STRONG_RIVAL
        if is_accent or not stands_out(_FAR_ABOVE_ALL_OTHERS):
            return []
    probes = await all_of([drafter.probe(p) for index, p in enumerate(pieces) if index != worst])
    evidence = [_evidence(drafter, probe, top) for probe in probes]
    evidence.insert(worst, first)
    languages = likeliest_languages(evidence, [piece.voiced_seconds for piece in pieces], top)
    stretches, start = [], 0
    for language, run in groupby(zip(languages, pieces, strict=True), key=lambda pair: pair[0]):
        end = start + sum(len(piece) for _, piece in run)
        stretches.append((draft.window[start:end], language))
        start = end
    return stretches if len(stretches) > 1 else []


def _rival(drafter: Drafter, believed: dict[str, float]) -> str:
    """Returns the likeliest other language, or an empty string if none is worth a thought."""
    top = next(iter(believed), None)
    for code, chance in believed.items():
        enough = _UNLIKELY_RIVAL if weight_of(drafter, code) < 1 else _FAINT_RIVAL
        if chance >= enough and not count_as_one(drafter, code, top):
            return code
    return ""


def _evidence(drafter: Drafter, probe: Draft, usual: str) -> dict[str, float]:
    """An utterance's likely languages, the likeliest first, with relatives of `usual` as that."""
    merged: dict[str, float] = {}
    for code, chance in ({} if is_not_speech(probe) else heard_languages(drafter, probe)).items():
        name = usual if count_as_one(drafter, code, usual) else code
        merged[name] = merged.get(name, 0) + chance
    return dict(sorted(merged.items(), key=lambda item: -item[1]))


def _logprob_of(piece: Window, draft: Draft) -> float:
    """How sure the model was of the words that it gave for this piece, if it gave any."""
    start, end = piece.bounds
    seconds = total = 0.0
    for passage in draft.passages if draft.usable else []:
        first, last = passage.window.bounds
        shared = max(0, min(end, last) - max(start, first))
        seconds, total = seconds + shared, total + shared * passage.mean_logprob
    return total / seconds if seconds > (end - start) / 2 else -math.inf


def likeliest_languages(
    evidence: list[dict[str, float]], seconds: list[float], usual: str
) -> list[str]:
    """Returns a language for each utterance, by the Viterbi algorithm, with a cost for a change."""
    languages = dict.fromkeys([usual, *(next(iter(each), usual) for each in evidence)])
    paths: dict[str, tuple[float, list[str]]] = {code: (0.0, []) for code in languages}
    for chances, length in zip(evidence, seconds, strict=True):
        weight = min(1, length / _SECONDS_FOR_FULL_WEIGHT)
        best_score, best_path = max(paths.values(), key=lambda path: path[0])
        for code, (score, path) in paths.items():
            if score < best_score - _COST_OF_A_CHANGE:
                score, path = best_score - _COST_OF_A_CHANGE, best_path
            logprob = max(math.log(chances[code]), _UNLISTED) if chances.get(code) else _UNLISTED
            paths[code] = (score + weight * logprob, [*path, code])
    return max(paths.values(), key=lambda path: path[0])[1]
