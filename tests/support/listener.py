"""Stand-ins for Whisper, by which one window is transcribed in this process.

`replay` gives set replies. `listen` has Whisper's habits: it writes a window in one language,
translates the rest, writes a sentence once however often it is said, and invents words for music.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from types import SimpleNamespace

import numpy as np

from omnispool.models.thresholds import Thresholds
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS
from omnispool_worker.media.audio.speech import SpeechWindow
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.language_vote import LanguageVote
from omnispool_worker.pipeline.transcription.window_task import transcribe_window

# Each utterance's samples all have one value, by which the listener knows it.
_FIRST_VALUE, _STEP = 0.2, 0.01

# They differ enough not to be taken for a loop.
SENTENCES = [
    "The ferry leaves the harbour at nine every morning.",
    "Nobody could say where the old map had been kept.",
    "A cold wind was blowing through the empty square.",
    "Please bring both copies with you on Thursday.",
    "Her youngest brother plays the cello rather well.",
    "We painted the kitchen yellow just before winter.",
]


@dataclass(frozen=True)
class Said:
    text: str
    seconds: float
    language: str | None = "en"  # None for music
    logprob: float = -0.2
    sounds_like: dict = field(default_factory=dict)  # if not simply its own language


@dataclass(frozen=True)
class Reply:
    transcription: Transcription
    finish: str = "stop"
    logprobs: tuple = ()
    tokens: tuple = ()


@dataclass
class Outcome:
    transcript: object
    requests: list  # the seconds and the temperature of each

    @property
    def segments(self):
        return sorted((round(s.start), round(s.end), s.text) for s in self.transcript.segments)

    @property
    def texts(self):
        return [text for _, _, text in self.segments]

    @property
    def languages(self):
        return [s.language for s in sorted(self.transcript.segments, key=lambda s: s.start)]

    @property
    def warnings(self):
        return [(n.code, round(n.start), round(n.end)) for n in self.transcript.notices]


def voice(*stretches):
    """Voice from each start to each end, in the recording's seconds."""
    sources = np.concatenate(
        [np.arange(round(a / FRAME_SECONDS), round(b / FRAME_SECONDS)) for a, b in stretches]
    )
    frames = np.full((len(sources), FRAME_SAMPLES), _FIRST_VALUE, "f4")
    return Window(frames, sources, np.ones(len(sources), bool), np.ones(len(sources)))


def voice_with_pauses(*stretches):
    """Like `voice`, but the silence between the stretches is kept."""
    window = voice((stretches[0][0], stretches[-1][1]))
    voiced = np.isin(window.sources, voice(*stretches).sources)
    return replace(window, voiced=voiced, probabilities=voiced.astype(float))


class _Played(Family):
    def __init__(self, answer):
        self.answer, self.requests, self._replies = answer, [], []

    def transcription(self, audio, spec, language):
        return EngineRequest({"audio": audio, "language": language, "among": spec.languages}, 100)

    async def generate(self, request):
        self.requests.append((round(len(request.prompt["audio"]) / 16_000), request.temperature))
        self._replies.append(reply := self.answer(**request.prompt))
        number = len(self._replies) - 1
        return Completion(list(reply.tokens), "", reply.finish, number, list(reply.logprobs))

    def read_transcription(self, completion):
        return self._replies[completion.prompt_tokens].transcription

    def text_of(self, token_ids):
        return "".join(map(chr, token_ids))


class _LikeWhisper(_Played):
    detects_language = is_recogniser = True
    language_weights = Whisper.language_weights


class _Saving(_Played, Whisper):
    is_recogniser = False

    def with_less_padding(self, request):
        return replace(request, prompt=request.prompt | {"padding": "less"})

    def without_times(self, request):
        return replace(request, prompt=request.prompt | {"times": "no times"})


class _AnySpeechModel(_Played):
    is_recogniser = True


class _DetectingFirst(_Played):
    detects_language = True

    def language_detection(self, audio, spec):
        return EngineRequest({"audio": audio, "language": "to be detected"}, 1)


def _run(family, window, main_language=None, thresholds=None, **options):
    async def run():
        vote = LanguageVote(partial(asyncio.sleep, 0))  # which agrees with whatever it is told
        if main_language:
            vote.cast(1, {main_language: 1}, 1000)
        vote.windows_started = 2
        vote.close(2 if main_language else 1)
        spec = JobSpec(model="m", inputs=[], **{"task": "transcribe"} | options)
        entry = SimpleNamespace(thresholds=Thresholds(**thresholds or {}), languages=None)
        attempt = SimpleNamespace(
            spec=spec, entry=entry, family=family, generate=family.generate, opens_the_job=True
        )
        speech = SpeechWindow(window, None, 1, False)
        return await transcribe_window(attempt, vote, 0, speech, None)

    return Outcome(asyncio.run(run()), family.requests)


def replay(window, *replies, **options):
    pending = list(replies)
    outcome = _run(_Played(lambda **_: pending.pop(0)), window, **options)
    assert not pending
    return outcome


def replay_any_speech_model(window, reply):
    """Gives the same reply to every request."""
    return _run(_AnySpeechModel(lambda **_: reply), window)


def replay_saving(window, *replies, **options):
    """Returns also the padding and the times that each request asked for."""
    pending, asked = list(replies), []

    def answer(padding="full", times="times", **_):
        asked.append((padding, times))
        return pending.pop(0)

    return _run(_Saving(answer), window, **options), asked


def replay_detecting_first(window, *replies):
    """Returns also the language that each request asked for."""
    pending, asked = list(replies), []

    def answer(language, **_):
        asked.append(language)
        return pending.pop(0)

    return _run(_DetectingFirst(answer), window), asked


def listen(utterances, main_language=None, first_reply=None, **options):
    """They follow each other with a second of silence between them."""
    owners, start = [], 0
    for index, said in enumerate(utterances):
        owners += [-1] * (round(start / FRAME_SECONDS) - len(owners))
        owners += [index] * round(said.seconds / FRAME_SECONDS)
        start += said.seconds + 1
    owners = np.array(owners)
    values = np.where(owners < 0, 0, _FIRST_VALUE + _STEP * owners).astype("f4")
    sureness = np.array([0.8 if said.language is None else 1 for said in utterances])
    window = Window(
        np.repeat(values[:, None], FRAME_SAMPLES, axis=1),
        np.arange(len(owners)),
        owners >= 0,
        np.where(owners < 0, 0, sureness[owners]),
    )
    pending = [first_reply] if first_reply else []
    family = _LikeWhisper(lambda **asked: pending.pop() if pending else _hear(utterances, **asked))
    return _run(family, window, main_language, **options)


def _hear(utterances, audio, language, among):
    heard, frame = [], 0
    for value, run in groupby(audio[::FRAME_SAMPLES]):
        start, frame = frame, frame + len(list(run))
        if value:
            said = utterances[round((value - _FIRST_VALUE) / _STEP)]
            heard.append((said, start * FRAME_SECONDS, frame * FRAME_SECONDS))
    spoken = [(said, end - start) for said, start, end in heard if said.language]
    chances = Counter({"en": 0.1} if not spoken else {})
    for said, seconds in spoken:
        for code, chance in (said.sounds_like or {said.language: 0.99}).items():
            chances[code] += chance * seconds / sum(length for _, length in spoken)
    weights = {} if among else Whisper.language_weights
    language = language or max(among or chances, key=lambda c: chances[c] * weights.get(c, 1))
    spans, logprobs = [], []
    for said, start, end in heard:
        is_right = said.language in (language, None)
        text = said.text if is_right else f"{said.text} (put into {language}.)"
        if spans and spans[-1].text == text:
            spans[-1] = Span(spans[-1].start, end, text, spans[-1].tokens)
        else:
            spans.append(Span(start, end, text, slice(len(spans), len(spans) + 1)))
            logprobs.append(said.logprob if is_right else -0.6)
    transcription = Transcription(spans, language, dict(chances), 0 if spoken else 0.6)
    return Reply(transcription, logprobs=tuple(logprobs))
