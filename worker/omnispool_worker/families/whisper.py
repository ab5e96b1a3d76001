"""Whisper: transcripts with times, and the language."""

import math
from dataclasses import replace
from typing import ClassVar

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.engine.whisper_tokens import (
    AT_LANGUAGE,
    AT_OPENING,
    TIME_STEP_SECONDS,
    WhisperTokens,
)
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.windows import MAX_SAMPLES

# A hint is passed as the preceding transcript, which in training took at most half of Whisper's 448
# tokens.
MAX_HINT_TOKENS = 223
_QUIET_END_SECONDS = 1
_LANGUAGES_REPORTED = 8
_START_OF_ENGLISH_ONLY = 50_257
# At least this much silence is appended, since Whisper relies on silence to end its transcript.
_LEAST_PADDING_SAMPLES = 3 * SAMPLE_RATE


def padded_length(samples: int, padding_seconds: float) -> int:
    """Returns the length, in samples, to which a sound is padded for its first try."""
    if samples > padding_seconds * SAMPLE_RATE:
        # Pad a longer sound to the full 30 s. Less padding would save little time, and with more
        # words it is likelier to need a retry.
        return MAX_SAMPLES
    seconds = math.ceil((samples + _LEAST_PADDING_SAMPLES) / SAMPLE_RATE)
    return min(MAX_SAMPLES, max(seconds, math.ceil(padding_seconds)) * SAMPLE_RATE)


class Whisper(Family):
    """Builds Whisper's prompts, and reads the times and the language in its output."""

    vllm_changes = VllmChanges(
        patches=("encoder_reuse", "encoder_order", "encoder_lengths"),
        cpu_speed_ups=("whisper_cpu",),
        adapter_patches=("encoder_adapters",),
        logits_processors=("omnispool_worker.engine.whisper_rules:WhisperRules",),
        # vLLM does not support prefix caching for Whisper, but only warns when it is on.
        fixed_arguments={"enable_prefix_caching": False},
    )
    # `WhisperRules` is a logits processor for vLLM's V1 model runner, and V2 has another interface.
    environment: ClassVar[dict[str, str]] = {"VLLM_USE_V2_MODEL_RUNNER": "0"}
    is_recogniser = hint_may_cost_words = True
    # These languages' probabilities are scaled down. Whisper had little or mislabelled training
    # data for them (most of its "Welsh" was English), and wrongly detects them in accents and
    # noise.
    language_weights: ClassVar[dict[str, float]] = dict.fromkeys(
        ["br", "cy", "haw", "jw", "la", "mi", "nn", "sa", "sn", "yi"], 0.05
    )

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        self._tokens = WhisperTokens.of(model.tokenizer)
        # English-only weights cannot detect a language. They have one text token fewer than the
        # others, so the id of their start token gives them away.
        self.detects_language = self._tokens.start != _START_OF_ENGLISH_ONLY
        names = model.tokenizer.convert_ids_to_tokens(list(self._tokens.languages))
        self._language_ids = {
            name.strip("<|>"): token
            for name, token in zip(names, self._tokens.languages, strict=True)
        }
        self._languages = {token: code for code, token in self._language_ids.items()}

    def _hint_ids(self, spec: JobSpec) -> list[int]:
        hint = " ".join((spec.hint or "").split())
        return self.model.tokenizer.encode(f" {hint}", add_special_tokens=False) if hint else []

    def check(self, spec: JobSpec) -> list[Notice]:
        """Refuses a language that these weights lack, and warns of a hint that is too long."""
        for language in filter(None, [spec.language, *(spec.languages or [])]):
            if language != "en" and not self.detects_language:
                message = f"{spec.model} knows only English, and not {language!r}."
                raise PermanentFault(Code.UNKNOWN_LANGUAGE, message)
            if language not in self._language_ids:
                message = f"{spec.model} does not know the language {language!r}."
                raise PermanentFault(Code.UNKNOWN_LANGUAGE, message)
        if len(self._hint_ids(spec)) <= MAX_HINT_TOKENS:
            return []
        message = f"Whisper takes {MAX_HINT_TOKENS} tokens of `hint`, so only its end was used."
        return [Notice(code=WarningCode.HINT_SHORTENED, message=message)]

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        """Returns the request for one window. Without a language, the model detects it.

        A given language is forced by `WhisperRules` and not by the prompt, so that the first
        token's probabilities still show which language the model heard.
        """
        tokens = self._tokens
        task = tokens.translate if spec.task == "translate" else tokens.transcribe
        # The prompt is built here, since vLLM marks a hint with a token that Whisper does not have.
        hint = self._hint_ids(spec)[-MAX_HINT_TOKENS:]
        prompt = [tokens.previous_text, *hint, tokens.start] if hint else [tokens.start]
        choices = [language] if language else spec.languages or []
        weights = {} if choices else self.language_weights
        speech_seconds = len(audio) / SAMPLE_RATE - _QUIET_END_SECONDS
        return EngineRequest(
            prompt={
                "encoder_prompt": {
                    "prompt": "",
                    "multi_modal_data": {"audio": (audio, SAMPLE_RATE)},
                },
                "decoder_prompt": {"prompt_token_ids": prompt},
            },
            max_tokens=self.model.context_tokens - len(prompt),
            stop_token_ids=[tokens.end],
            logprobs=True,
            first_token_choices=_LANGUAGES_REPORTED,
            detokenize=False,
            prompt_tokens=len(prompt),
            padded_samples=MAX_SAMPLES,
            extra_args={
                "position": AT_LANGUAGE if self.detects_language else AT_OPENING,
                "timed": self.model.gives_times,
                "task": task,
                "speech_until": tokens.first_time + round(speech_seconds / TIME_STEP_SECONDS),
                "languages": [self._language_ids[code] for code in choices],
                "language_biases": [
                    (self._language_ids[code], math.log(weight)) for code, weight in weights.items()
                ],
            },
        )

    def with_less_padding(self, request: EngineRequest) -> EngineRequest | None:
        """Returns the request padded to less than 30 s, or None if the sound is too long."""
        audio, _ = request.prompt["encoder_prompt"]["multi_modal_data"]["audio"]
        samples = padded_length(len(audio), self.model.padding_seconds)
        return replace(request, padded_samples=samples) if samples < MAX_SAMPLES else None

    def without_times(self, request: EngineRequest) -> EngineRequest | None:
        """Returns the request without timestamps, or None if these weights never give any."""
        if not self.model.gives_times:
            return None
        return replace(request, extra_args=(request.extra_args or {}) | {"timed": False})

    def read_transcription(self, completion: Completion) -> Transcription:
        """Splits the output into spans at its time tokens."""
        spans: list[Span] = []
        words: list[int] = []
        start, opened = 0.0, -1
        for index, token in enumerate(completion.token_ids):
            if token in self._tokens.times:
                time = (token - self._tokens.first_time) * TIME_STEP_SECONDS
                if words:
                    spans.append(
                        Span(start, time, self._text(words), slice(index - len(words), index))
                    )
                start, words = time, []
            elif token < self._tokens.end or token >= self._tokens.times.stop:
                opened = opened if words else index - 1
                words.append(token)
        if words:
            spans.append(
                Span(start, None, self._text(words), slice(opened + 1, opened + 1 + len(words)))
            )
        first = {token: math.exp(value) for token, value in completion.first_token_logprobs.items()}
        return Transcription(
            spans=[span for span in spans if span.text],
            language=self._languages.get(completion.token_ids[0], "en"),
            language_probabilities={
                self._languages[token]: chance
                for token, chance in first.items()
                if token in self._languages and self.detects_language
            },
            no_speech_probability=first.get(self._tokens.no_speech, 0),
        )

    def _text(self, token_ids: list[int]) -> str:
        return self.text_of(token_ids).strip()
