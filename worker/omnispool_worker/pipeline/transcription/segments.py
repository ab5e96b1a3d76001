"""Turning a window's checked passages into segments, with times in the recording."""

from omnispool.schemas.results import Segment, SegmentDetails, Word
from omnispool.text import storable
from omnispool.words import split_words
from omnispool_worker.helper_models.messages import Phrase, TimeWords, WordTimes
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognizer
from omnispool_worker.pipeline.transcription.regrouping import split_at_pauses
from omnispool_worker.pipeline.transcription.segment_times import to_phrase_segments, to_segments
from omnispool_worker.pipeline.transcription.tokens import divided


async def make_segments(
    attempt: Attempt, recognizer: Recognizer, window: Window, passages: list[Passage]
) -> list[Segment]:
    """Returns the segments for passages in one language, which were heard in this sound."""
    spec, language = attempt.spec, passages[0].language
    passages = await recognizer.apply_hint(window, passages)
    segments = []
    for passage in passages:
        if spec.gives_words:
            own = [_segment_with_words(passage)]
        elif passage.is_unsegmented:
            own = to_phrase_segments(passage.window, passage.text)
        else:
            own = to_segments(passage.window, passage.text)
        for segment in own:
            segment.language = language
        if spec.segment_details:
            pieces = divided(passage, [segment.text for segment in own], recognizer.text_of)
            for segment, piece in zip(own, pieces, strict=True):
                segment.details = _details(piece)
        segments += own
    if not spec.gives_words:
        return segments
    segments = sorted((s for s in segments if s.words), key=lambda segment: segment.start)
    if any(word.times is None for passage in passages for word in passage.words):
        await _align_words(attempt, window, segments, language)
    return [piece for segment in segments for piece in split_at_pauses(segment)]


def _segment_with_words(passage: Passage) -> Segment:
    """A word that the model has not timed gets the passage's times, until it is aligned."""
    window, whole = passage.window, (0, passage.window.seconds)
    words = []
    for word in passage.words:
        start, end = _times_in_recording(window, *word.times or whole)
        text, probability = storable(word.text).strip(), round(word.probability, 4)
        words.append(Word(word=text, start=start, end=end, probability=probability))
    start, end = _times_in_recording(window, *whole)
    return Segment(start=start, end=end, text=storable(passage.text), words=words)


def _times_in_recording(window: Window, start: float, end: float) -> tuple[float, float]:
    """Maps a range to the nearest frames' times, which puts back any silence that was cut out."""
    first = min(round(start / FRAME_SECONDS), len(window) - 1)
    sources = window.sources[first : max(round(end / FRAME_SECONDS), first + 1)]
    return round(int(sources[0]) * FRAME_SECONDS, 3), round(int(sources[-1] + 1) * FRAME_SECONDS, 3)


def _details(passage: Passage) -> SegmentDetails:
    return SegmentDetails(
        tokens=passage.token_ids,
        avg_logprob=passage.mean_logprob,
        temperature=passage.temperature,
        no_speech_prob=1 - float(passage.window.probabilities.mean()),
    )


async def _align_words(
    attempt: Attempt, window: Window, segments: list[Segment], language: str | None
) -> None:
    """Has the aligner time the segments' words, in place."""
    phrases = [Phrase(split_words(s.text), s.start, s.end) for s in segments]
    command = TimeWords(await attempt.model_helpers.weights("alignment"), window, phrases, language)
    answer: WordTimes = await attempt.ask_model_helper("align", command)
    words = [word for segment in segments for word in segment.words or []]
    for word, times in zip(words, answer.times, strict=True):
        word.start, word.end = times
