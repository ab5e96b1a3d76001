"""Any architecture that has vLLM's transcription interface, which supplies its prompts."""

import math
from typing import Any, ClassVar

import soxr

from omnispool.errors import Code, PermanentFault, SetupError
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker import samples
from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.families.base import Family, Transcription
from omnispool_worker.families.speech_formats import format_for
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples
from omnispool_worker.media.audio.windows import MAX_SAMPLES

_TRANSCRIPT_TOKENS = 512
_MAX_HINT_TOKENS = 200
_LANGUAGES_REPORTED = 8


class Speech(Family):
    """Lets the model's own class in vLLM build its prompts and clean its output."""

    # The `encoder_order` patch only affects encoder-decoder models, and is harmless for the others.
    vllm_changes = VllmChanges(
        patches=("encoder_order", "padded_clips"), fixed_arguments={"enable_prefix_caching": False}
    )
    # The `encoder_order` patch needs vLLM's V1 model runner. V1 is forced for every model, since
    # whether a model is an encoder-decoder is known only after it has loaded.
    environment: ClassVar[dict[str, str]] = {"VLLM_USE_V2_MODEL_RUNNER": "0"}
    is_recogniser = True

    def __init__(self, model: LoadedModel) -> None:
        from vllm.config.speech_to_text import SpeechToTextParams
        from vllm.model_executor.model_loader import get_model_cls

        super().__init__(model)
        self._parameters = SpeechToTextParams
        self._architecture = architecture = get_model_cls(model.vllm_model_config)
        if not getattr(architecture, "supports_transcription", False):
            raise SetupError(
                f"vLLM cannot transcribe with {architecture.__name__}, so it cannot be of the "
                "family `speech`."
            )
        self._settings = {
            task: architecture.get_speech_to_text_config(model.vllm_model_config, task)
            for task in ("transcribe", "translate")
        }
        longest = self._settings["transcribe"].max_audio_clip_s or math.inf
        self.max_window_samples = int(min(MAX_SAMPLES, longest * SAMPLE_RATE))
        self._format = format_for(architecture, model.tokenizer)
        self._detects_apart = architecture.supports_explicit_language_detection
        self.detects_language = self._detects_apart or self._format.opens_with_language
        self._languages: dict[int, str] = {}
        if self._detects_apart:
            for token in architecture.get_language_token_ids(model.tokenizer):
                self._languages[token] = architecture.parse_language_detection_output(
                    [token], model.tokenizer
                )
        self._needs_language = not self.detects_language and self._assumes_a_language()
        self._takes_hint = self._prompt_text("en", "a hint") != self._prompt_text("en", "")
        # Some models skip speech that repeats the hint. Assume that any model that takes one may.
        self.hint_may_cost_words = self._takes_hint

    def check(self, spec: JobSpec) -> list[Notice]:
        """Refuses a language that the model lacks, and warns of what it cannot honour."""
        known = self._format.languages
        for language in filter(None, [spec.language, *(spec.languages or [])]):
            if language not in known:
                message = f"{spec.model} does not know {language!r}, but: {', '.join(known)}."
                raise PermanentFault(Code.UNKNOWN_LANGUAGE, message)
        if self._needs_language and not spec.language:
            # vLLM would assume English, and write any other language down wrongly.
            message = f"{spec.model} cannot detect the language. Set `language`."
            raise PermanentFault(Code.UNKNOWN_LANGUAGE, message)
        if spec.hint and not self._takes_hint:
            message = f"{spec.model} takes no `hint`, so none of it was used."
        elif len(self._hint_ids(spec)) > _MAX_HINT_TOKENS:
            message = f"Only the last {_MAX_HINT_TOKENS} tokens of `hint` were used."
        else:
            return []
        return [Notice(code=WarningCode.HINT_SHORTENED, message=message)]

    def language_detection(self, audio: Samples, spec: JobSpec) -> EngineRequest | None:
        """Returns a request for one token, which names the language."""
        if not self._detects_apart:
            return None
        settings = self._settings["transcribe"]
        among = [t for t, code in self._languages.items() if code in (spec.languages or [code])]
        return EngineRequest(
            self._architecture.get_language_detection_prompt(_at_rate(audio, settings), settings),
            max_tokens=1,
            logprobs=True,
            first_token_choices=_LANGUAGES_REPORTED,
            allowed_token_ids=among,
        )

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        """Returns the request that vLLM's own server would make for this window."""
        hint = self.text_of(self._hint_ids(spec)[-_MAX_HINT_TOKENS:])
        prompt = self._prompt(audio, spec.task, language, hint)
        choices = _LANGUAGES_REPORTED if self._format.opens_with_language and not language else 0
        return EngineRequest(prompt, _TRANSCRIPT_TOKENS, logprobs=True, first_token_choices=choices)

    def read_transcription(self, completion: Completion) -> Transcription:
        first = completion.token_ids[0]
        if first in self._languages and len(completion.token_ids) == 1:
            chances = {
                self._languages[token]: math.exp(logprob)
                for token, logprob in completion.first_token_logprobs.items()
                if token in self._languages
            }
            return Transcription([], self._languages[first], chances)
        return self._format.read(completion)

    def _hint_ids(self, spec: JobSpec) -> list[int]:
        hint = " ".join((spec.hint or "").split())
        return list(self.model.tokenizer.encode(hint, add_special_tokens=False)) if hint else []

    def _prompt(self, audio: Samples, task: str, language: str | None, hint: str) -> Any:
        settings = self._settings[task]
        parameters = self._parameters(
            audio=_at_rate(audio, settings),
            stt_config=settings,
            model_config=self.model.vllm_model_config,
            language=language,
            task_type=task,
            request_prompt=hint,
            to_language="en" if task == "translate" else None,
        )
        return self._format.prompt(parameters)

    def _prompt_text(self, language: str | None, hint: str) -> object:
        """Returns a sample prompt. Comparing two is the only way to learn what a model accepts."""
        prompt = self._prompt(samples.speech_samples("river"), "transcribe", language, hint)
        prompt = prompt.get("decoder_prompt", prompt)
        return prompt.get("prompt"), prompt.get("prompt_token_ids")

    def _assumes_a_language(self) -> bool:
        try:
            self._prompt_text(None, "")
        except ValueError:
            return True
        return False


def _at_rate(audio: Samples, settings: Any) -> Samples:
    if settings.sample_rate == SAMPLE_RATE:
        return audio
    resampled: Samples = soxr.resample(audio, SAMPLE_RATE, settings.sample_rate)
    return resampled
