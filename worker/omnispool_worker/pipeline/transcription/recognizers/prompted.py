"""The recognizer for any model whose family builds a prompt and reads the tokens that follow it."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from uuid import uuid4

from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Family
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.measures import loops
from omnispool_worker.pipeline.transcription.recognizer import Options, Passage, Recognition
from omnispool_worker.pipeline.transcription.recognizers.hint_terms import find_terms
from omnispool_worker.pipeline.transcription.recognizers.hints import respell
from omnispool_worker.pipeline.transcription.tokens import words_of

# Runs a request and adds it to the job's usage. The float is its length of sound in seconds.
Generate = Callable[[EngineRequest, float], Awaitable[Completion]]

_REPEATS = re.compile(r"(.{1,200}?)\1{4,}", re.DOTALL)


class PromptedRecognizer:
    def __init__(self, family: Family, criteria: Criteria, generate: Generate) -> None:
        self._family, self._criteria, self._generate = family, criteria, generate
        self._spec = spec = criteria.spec
        self._spec_without_hint = spec.model_copy(update={"hint": None})
        self._id = uuid4().hex

    async def recognize(self, window: Window, options: Options) -> Recognition:
        """Detects the language in a request of its own first, if the model needs that."""
        language, family = options.language, self._family
        request = None if language else family.language_detection(window.audio(), self._spec)
        if request is None:
            return await self._transcribe(window, self._request(window, options), language)
        detection = await self._run(window, request)
        options = replace(options, language=detection.language)
        result = await self._transcribe(window, self._request(window, options), detection.language)
        return replace(result, language_probabilities=detection.language_probabilities)

    async def detect_language(self, window: Window) -> Recognition:
        family, audio, spec = self._family, window.audio(), self._spec_without_hint
        request = family.language_detection(audio, spec) or family.transcription(audio, spec, None)
        return await self._run(window, replace(request, max_tokens=1))

    async def apply_hint(self, window: Window, passages: list[Passage]) -> list[Passage]:
        hint, language = self._spec.hint, passages[0].language
        if not (hint and hint.strip() and self._family.hint_may_cost_words):
            return passages
        request = self._request(window, Options(language), with_hint=True)
        hinted = await self._transcribe(window, request, language)
        plain = [words_of(passage, self.text_of) for passage in passages]
        theirs = [word for passage in hinted.passages for word in words_of(passage, self.text_of)]
        terms = find_terms(hint, self._family.model.tokenizer)
        written = iter(respell([word for own in plain for word in own], theirs, terms))
        respelt = []
        for passage, own in zip(passages, plain, strict=True):
            if words := [word for _ in own for word in next(written)]:
                text = "".join(word.text for word in words).strip()
                respelt.append(replace(passage, text=text, words=words))
        return respelt

    def text_of(self, token_ids: list[int]) -> str:
        return self._family.text_of(token_ids)

    def _request(self, window: Window, options: Options, with_hint: bool = False) -> EngineRequest:
        """Builds a transcription request.

        If a hint can make this model skip words, it is left out unless `with_hint` is set.
        `apply_hint` brings in its spellings afterwards.
        """
        holds_back_hint = self._family.hint_may_cost_words and not with_hint
        spec = self._spec_without_hint if holds_back_hint else self._spec
        request = self._family.transcription(window.audio(), spec, options.language)
        needs_words = self._spec.gives_words or bool(self._spec.hint)
        return replace(
            request,
            logprobs=request.logprobs or spec.segment_details or needs_words,
            max_tokens=min(request.max_tokens, spec.max_tokens or request.max_tokens),
            temperature=max(options.temperature, spec.temperature or 0),
            # A retry at a higher temperature is seeded, so that a rerun gives the same words.
            seed=(spec.seed or 0) if options.temperature else spec.seed,
        )

    async def _transcribe(
        self, window: Window, request: EngineRequest, language: str | None
    ) -> Recognition:
        """Transcribes the window. Text that looped until it was stopped is cut to two repeats."""
        result = await self._run(window, request, language)
        # If the model finished normally, the speaker may really have repeated the words: keep them.
        if result.finish != "stop" and loops(result, self._criteria.thresholds):
            passages = [replace(p, text=_REPEATS.sub(r"\1\1", p.text)) for p in result.passages]
            result = replace(result, passages=passages, finish="repetition")
        return result

    async def _run(
        self, window: Window, request: EngineRequest, language: str | None = None
    ) -> Recognition:
        # Every part of a window is one run of its frames, so its start and length identify it.
        sound_id = f"{self._id}/{window.sources[0]}/{len(window)}"
        completion = await self._generate(replace(request, sound_id=sound_id), window.seconds)
        transcription = self._family.read_transcription(completion)
        language = language or transcription.language
        passages = [
            Passage(
                window[window.frames_between(span.start, span.end)],
                span.text,
                completion.token_ids[span.tokens],
                completion.logprobs[span.tokens],
                language=language,
                temperature=request.temperature,
            )
            for span in transcription.spans
        ]
        return Recognition(
            window,
            passages,
            completion.finish,
            language,
            transcription.language_probabilities,
            transcription.no_speech_probability,
        )
