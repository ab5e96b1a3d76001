"""What the families that answer questions have in common."""

import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, ClassVar, NamedTuple
from uuid import uuid4

import numpy as np
from jinja2 import TemplateError
from PIL import Image

from omnispool.errors import Code, PermanentFault
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples, split_quietly
from omnispool_worker.media.audio.windows import MAX_SAMPLES, MIN_SAMPLES, fit_for_model
from omnispool_worker.media.video.scenes import Scene

_TRANSCRIPT_TOKENS = 512
_HOP_SAMPLES = 160


@dataclass(frozen=True)
class Detail:
    """Says at what frame rate and size pictures are given to the model."""

    per_second: float
    frame_pixels: int
    image_pixels: int


@dataclass(frozen=True)
class MediaPlaceholder:
    """Holds a placeholder, the number of tokens that it becomes, and the media that fills it."""

    placeholder: str
    tokens: int
    items: list[tuple[str, Any]]
    processor_options: dict[str, Any] = field(default_factory=dict)


Prompt = list[str | MediaPlaceholder]


def encoder_frames(samples: int) -> int:
    """Returns how many frames of 20 ms a Whisper-style encoder makes of this many samples."""
    return (math.ceil(samples / _HOP_SAMPLES) + 1) // 2


class Turn(NamedTuple):
    role: str
    content: Prompt
    # The message's `tool_calls` or `tool_call_id`, which are passed to the chat template.
    about_tools: dict[str, Any] | None = None


def chatml_of_turns(system: str | None, turns: list[Turn], assistant_start: str = "") -> Prompt:
    """Wraps a conversation in the ChatML format."""
    prompt: Prompt = [f"<|im_start|>system\n{system}<|im_end|>\n" if system else ""]
    for role, content, _ in turns:
        prompt += [f"<|im_start|>{role}\n", *content, "<|im_end|>\n"]
    return [*prompt, f"<|im_start|>assistant\n{assistant_start}"]


class ChatFamily(Family):
    """The base of the families that take a question in words."""

    engine_arguments: ClassVar[dict[str, Any]] = {
        # Left free, a model can pad its JSON with whitespace until it runs out of tokens.
        "structured_outputs_config": {"backend": "guidance", "disable_any_whitespace": True},
        # Beams and choices of one answer share a prompt, as do questions about one transcript.
        "enable_prefix_caching": True,
    }
    stop_tokens: ClassVar[tuple[str, ...]] = ("<|im_end|>", "<|endoftext|>")
    # Maps a task (`transcribe` or `translate`) to its system prompt.
    system_prompts: ClassVar[dict[str, str]] = {}
    # The frame rates and picture sizes to try, finest first, until the media fits the context.
    details: ClassVar[tuple[Detail, ...]] = (Detail(0, 0, 0),)
    picture_multiple: ClassVar[int] = 1  # a picture's sides are multiples of this many pixels
    max_clip_samples: ClassVar[int] = MAX_SAMPLES
    # A job's only input is split into windows if it is longer than this, and the question is asked
    # about each window.
    max_scene_seconds: ClassVar[float] = 300

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        vocabulary = model.tokenizer.get_vocab()
        self._stop_ids = [vocabulary[token] for token in self.stop_tokens]
        self.end_token_ids = model.end_token_ids.union(self._stop_ids)

    @abstractmethod
    def prompt(self, scenes: list[Scene], question: str, system: str | None) -> Prompt:
        """Returns the prompt for a question about the scenes.

        This may only look at the media's shapes, since it is also called with empty media to find
        out what fits the context.
        """

    def clips(self, scene: Scene) -> list[Samples]:
        """Returns a scene's sound as audio items, none too long or too short for the model."""
        if scene.audio is None:
            return []
        clips = split_quietly(scene.audio, self.max_clip_samples)
        return [np.pad(c, (0, MIN_SAMPLES - len(c))) if len(c) < MIN_SAMPLES else c for c in clips]

    def encode(self, text: str) -> list[int]:
        return list(self.model.tokenizer.encode(text, add_special_tokens=False))

    def bytes_of(self, token_id: int) -> bytes:
        """Returns what one token spells, which may be only a part of a character."""
        return bytes(self._spellings.decode_bytes([token_id]))

    @cached_property
    def _spellings(self) -> Any:
        from llguidance.hf import from_tokenizer

        return from_tokenizer(self.model.tokenizer)

    def count(self, prompt: Prompt) -> int:
        """Returns the prompt's length once vLLM has expanded its placeholders."""
        tokens = 0
        # Neighbouring texts are encoded as one, since a token may span their join.
        for is_text, elements in groupby(prompt, key=lambda element: isinstance(element, str)):
            if is_text:
                tokens += len(self.encode("".join(map(str, elements))))
        return tokens + sum(placeholder.tokens for placeholder in _placeholders(prompt))

    def excess(self, prompt: Prompt, answer_tokens: int) -> str | None:
        """Says in words which of the engine's limits the prompt is over, or None if it fits."""
        placeholders = _placeholders(prompt)
        items = Counter(kind for placeholder in placeholders for kind, _ in placeholder.items)
        for kind, count in items.items():
            limit = self.model.items_per_prompt.get(kind, 0)
            if count > limit:
                return f"{count} {kind} items, where a request holds {limit}"
        tokens, room = self.count(prompt), self.model.context_tokens - answer_tokens
        if tokens > room:
            return (
                f"{tokens} tokens, where a request holds {room} "
                f"({self.model.context_tokens}, less {answer_tokens} for the answer)"
            )
        media = sum(placeholder.tokens for placeholder in placeholders)
        if media > self.model.encoder_tokens:
            return f"{media} tokens of media, where the encoder holds {self.model.encoder_tokens}"
        return None

    def request(self, prompt: Prompt, max_tokens: int) -> EngineRequest:
        """Returns a greedy request with the prompt's text and media."""
        media: dict[str, list[Any]] = {}
        options: dict[str, Any] = {}
        for placeholder in _placeholders(prompt):
            options |= placeholder.processor_options
            for kind, item in placeholder.items:
                media.setdefault(kind, []).append(_for_vllm(kind, item))
        text = "".join(part if isinstance(part, str) else part.placeholder for part in prompt)
        inputs = {"multi_modal_data": media, "mm_processor_kwargs": options} if media else {}
        return EngineRequest(
            {"prompt_token_ids": self.encode(text), **inputs},
            max_tokens,
            stop_token_ids=self._stop_ids,
            prompt_tokens=self.count(prompt),
        )

    def read_answer(self, completion: Completion) -> str:
        """Returns the part of the output that is meant for the user."""
        return completion.text

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        """Asks the model in words to transcribe or translate one window."""
        if spec.task == "translate":
            instruction = "Translate the speech into English. Reply with the translation only."
        else:
            instruction = "Transcribe the speech word for word. Reply with the transcript only."
        scene = Scene("audio", 0, len(audio) / SAMPLE_RATE, audio=audio)
        system = self.system_prompts.get(spec.task)
        prompt = self.prompt([scene], with_context(instruction, spec), system)
        return self.request(prompt, _TRANSCRIPT_TOKENS)

    def read_transcription(self, completion: Completion) -> Transcription:
        """Takes the whole answer as one span, since these models give no times."""
        text = completion.text.strip()
        return Transcription([Span(0, None, text)] if text else [])


class ConversationFamily(ChatFamily):
    """The base of the families that also take `messages`, with media anywhere in them."""

    @abstractmethod
    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Returns each scene's part of a prompt. Like `prompt`, this may only look at shapes."""

    @abstractmethod
    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        """Returns the prompt for the assistant's next turn."""

    def conversation_with_tools(
        self, turns: list[Turn], system: str | None, tools: list[dict[str, Any]]
    ) -> Prompt:
        """Returns the prompt by the model's own chat template, which knows its form for tools."""
        media = _placeholders([part for turn in turns for part in turn.content])
        mark = uuid4().hex  # stands for each piece of media while the template is applied
        messages = [{"role": "system", "content": system}] if system else []
        for role, content, about_tools in turns:
            text = "".join(part if isinstance(part, str) else mark for part in content)
            messages.append({"role": role, "content": text, **(about_tools or {})})
        try:
            first, *rest = self.by_template(messages, tools).split(mark)
        except TemplateError as error:
            message = f"The model's chat template refuses these turns or tools: {error}"
            raise PermanentFault(Code.INVALID_REQUEST, message) from None
        return [first, *(part for pair in zip(media, rest, strict=True) for part in pair)]

    def by_template(
        self, messages: list[dict[str, Any]], tools: list[dict[str, Any]] | None = None
    ) -> str:
        text: str = self.model.tokenizer.apply_chat_template(
            messages,
            tools=tools,
            chat_template=self.chat_template,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return text

    @cached_property
    def chat_template(self) -> str | None:
        """The chat template to apply, or None to use the tokenizer's."""
        return None

    def prompt(self, scenes: list[Scene], question: str, system: str | None) -> Prompt:
        """Puts the media before the question, in one turn."""
        media = [part for of_scene in self.media(scenes) for part in of_scene]
        return self.conversation([Turn("user", [*media, question])], system)


def with_context(question: str, spec: JobSpec) -> str:
    """Adds the job's language and hint to a question."""
    lines = [question]
    if spec.language:
        lines.append(f"The speech is in {LANGUAGES[spec.language]}.")
    if spec.hint:
        lines.append(f"Names and terms that may occur: {spec.hint}")
    return "\n".join(lines)


def _placeholders(prompt: Prompt) -> list[MediaPlaceholder]:
    return [element for element in prompt if isinstance(element, MediaPlaceholder)]


def _for_vllm(kind: str, item: Any) -> Any:
    if kind == "audio":
        return fit_for_model(item), SAMPLE_RATE
    # An image is passed as a PIL image, since vLLM could mistake an array's order of axes.
    return Image.fromarray(item) if kind == "image" else np.stack(item)
