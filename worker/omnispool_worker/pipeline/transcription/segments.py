"""Turning a window's checked passages into segments, with times in the recording."""

from collections import defaultdict
from dataclasses import replace
from itertools import groupby

import structlog

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import Segment, SegmentDetails, Word
from omnispool.text import join_phrases, storable
from omnispool_worker.helper_models.messages import Phrase, TimeWords, WordTimes
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognizer
from omnispool_worker.pipeline.transcription.segment_cuts import Piece, group_into_segments
from omnispool_worker.pipeline.transcription.segment_times import to_phrase_segments, voice_groups
from omnispool_worker.pipeline.transcription.tokens import divided, words_of

log = structlog.get_logger()

_Times = tuple[float, float]


async def make_segments(
    attempt: Attempt, recognizer: Recognizer, window: Window, passages: list[Passage]
) -> list[Segment]:
    """Returns the segments for passages in one language, which were heard in this sound."""
    spec, language = attempt.spec, passages[0].language
    passages = await recognizer.apply_hint(window, passages)
    groups = group_into_segments(await _pieces(attempt, recognizer, window, passages))
    segments = [
        Segment(
            start=group[0].start,
            end=max(piece.end for piece in group),
            text=join_phrases(list(_text_by_passage(group).values())),
            language=language,
            words=[piece.word for piece in group if piece.word] if spec.gives_words else None,
        )
        for group in groups
    ]
    if spec.segment_details:
        for segment, shares in zip(segments, _shares_of_passages(groups, recognizer), strict=True):
            segment.details = _details(shares)
    return segments


async def _pieces(
    attempt: Attempt, recognizer: Recognizer, window: Window, passages: list[Passage]
) -> list[Piece]:
    """Returns the text as timed pieces. The aligner is used if the model's times are too rough."""
    is_wanted = attempt.spec.gives_words
    # Always use the aligner for a job with a script: the job's purpose is accurate times.
    are_timed = all(map(_has_word_times, passages)) and not attempt.spec.script
    if not are_timed and (is_wanted or _is_in_doubt(attempt, passages)):
        try:
            return await _aligned_words(attempt, recognizer, window, passages)
        except PermanentFault as fault:
            if is_wanted or fault.code != Code.HELPER_MODEL_UNAVAILABLE:
                raise
            log.warning("timing words around a long silence without the aligner", why=fault.message)
    return [piece for passage in passages for piece in _timed_pieces(passage)]


def _is_in_doubt(attempt: Attempt, passages: list[Passage]) -> bool:
    """Says whether a job with split channels needs the aligner to get its turns in order.

    It does if a passage has no voice, or has voice on both sides of a long silence. A passage's
    times are often a second off, so its words may belong before or after the other channel's turn.
    The aligner can tell which, provided that the text is verbatim.
    """
    return (
        attempt.spec.channels == "split"
        and attempt.spec.task == "transcribe"
        and attempt.family.is_recogniser
        and any(len(voice_groups(p.window)) > 1 or not p.window.voiced.any() for p in passages)
    )


def _has_word_times(passage: Passage) -> bool:
    return bool(passage.words) and all(word.times for word in passage.words)


def _timed_pieces(passage: Passage) -> list[Piece]:
    """Returns the words if the model timed them, and otherwise phrases timed by the voice."""
    if _has_word_times(passage):
        times = [_times_in_recording(passage.window, *w.times) for w in passage.words if w.times]
        return _words(passage, times)
    whole, pieces, position = storable(passage.text), [], 0
    for phrase in to_phrase_segments(passage.window, whole):
        position = whole.index(phrase.text, position) + len(phrase.text)
        space = " " if whole[position : position + 1].isspace() else ""
        pieces.append(Piece(phrase.text + space, phrase.start, phrase.end, passage))
    return pieces


async def _aligned_words(
    attempt: Attempt, recognizer: Recognizer, window: Window, passages: list[Passage]
) -> list[Piece]:
    """Returns the passages' words, timed by the aligner."""
    language = passages[0].language
    passages = [replace(p, words=p.words or words_of(p, recognizer.text_of)) for p in passages]
    passages = [passage for passage in passages if passage.words]
    if not passages:
        return []
    phrases = [
        Phrase([word.text for word in p.words], *_times_in_recording(p.window, 0, p.window.seconds))
        for p in passages
    ]
    command = TimeWords(await attempt.model_helpers.weights("alignment"), window, phrases, language)
    answer: WordTimes = await attempt.ask_model_helper("align", command)
    times = iter(answer.times)
    return [piece for p in passages for piece in _words(p, [next(times) for _ in p.words])]


def _words(passage: Passage, times: list[_Times]) -> list[Piece]:
    pieces = []
    for recognized, (start, end) in zip(passage.words, times, strict=True):
        text, probability = storable(recognized.text), round(recognized.probability, 4)
        word = Word(word=text.strip(), start=start, end=end, probability=probability)
        pieces.append(Piece(text, start, end, passage, word))
    return pieces


def _times_in_recording(window: Window, start: float, end: float) -> _Times:
    """Converts times in the window to times in the recording, which still has its silences."""
    sources = window.sources[window.frames_between(start, end)]
    return round(int(sources[0]) * FRAME_SECONDS, 3), round(int(sources[-1] + 1) * FRAME_SECONDS, 3)


def _text_by_passage(pieces: list[Piece]) -> dict[Passage, str]:
    return {
        passage: "".join(piece.text for piece in own).strip()
        for passage, own in groupby(pieces, key=lambda piece: piece.passage)
    }


def _shares_of_passages(groups: list[list[Piece]], recognizer: Recognizer) -> list[list[Passage]]:
    """Returns, for each segment, the parts of passages that it holds, with their own tokens."""
    texts: defaultdict[Passage, dict[int, str]] = defaultdict(dict)
    for index, group in enumerate(groups):
        for passage, text in _text_by_passage(group).items():
            texts[passage][index] = text
    shares: list[list[Passage]] = [[] for _ in groups]
    for passage, by_segment in texts.items():
        parts = divided(passage, list(by_segment.values()), recognizer.text_of)
        for index, part in zip(by_segment, parts, strict=True):
            shares[index].append(part)
    return shares


def _details(shares: list[Passage]) -> SegmentDetails:
    whole = replace(shares[0], logprobs=[value for share in shares for value in share.logprobs])
    speech = sum(float(share.window.probabilities.sum()) for share in shares)
    return SegmentDetails(
        tokens=[token for share in shares for token in share.token_ids],
        avg_logprob=whole.mean_logprob,
        temperature=max(share.temperature for share in shares),
        no_speech_prob=1 - speech / sum(len(share.window) for share in shares),
    )
