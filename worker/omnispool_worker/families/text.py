"""Any chat model that vLLM runs, by its own chat template. It reads transcripts, not media."""

import re
from contextlib import suppress
from typing import Any, ClassVar

from jinja2 import TemplateError

from omnispool.errors import Code, PermanentFault, SetupError
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.chat import ConversationFamily, Prompt, Turn
from omnispool_worker.media.video.scenes import Scene

# Maps the marker that opens a reasoning model's thinking to the marker that closes it. For gpt-oss,
# the last entry, thinking ends at the marker that begins the answer.
_THINKING = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
_LOOKS_LIKE_MARKUP = re.compile(r"[<\[].+[>\]]")


class Text(ConversationFamily):
    """Builds prompts with the chat template that comes with the weights."""

    engine_arguments: ClassVar[dict[str, Any]] = ConversationFamily.engine_arguments | {
        "tokenizer_mode": "hf",  # Mistral's own tokenizer cannot render a template as text
    }
    stop_tokens = ()  # vLLM takes them from the model's own files

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        tokenizer = model.tokenizer
        if not tokenizer.chat_template:
            raise SetupError("These weights have no chat template. Use the model's instruct form.")
        markup = filter(_LOOKS_LIKE_MARKUP.fullmatch, tokenizer.get_added_vocab())
        controls = {*tokenizer.all_special_tokens, *markup, *_THINKING, *_THINKING.values()}
        # A lookahead finds control tokens even where they overlap.
        anywhere = "|".join(re.escape(token) for token in controls if len(token) > 1)
        self._start_of_a_control = re.compile(f"(?={anywhere})(.)", re.DOTALL)

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Gives nothing, since a text model is never given a scene."""
        return []

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        """Applies the chat template. If it refuses a system turn, the first turn gets that text."""
        said = [{"role": turn.role, "content": "".join(map(str, turn.content))} for turn in turns]
        with suppress(TemplateError):
            opening = [{"role": "system", "content": system}] if system else []
            return [self.by_template([*opening, *said])]
        try:
            said[0]["content"] = f"{system or ''}\n\n{said[0]['content']}"
            return [self.by_template(said)]
        except TemplateError as error:
            message = f"The model's chat template refuses these turns: {error}"
            raise PermanentFault(Code.INVALID_REQUEST, message) from None

    def _as_text(self, value: Any) -> Any:
        """Puts a space into each control token in a user's texts, so that it is read as text."""
        if isinstance(value, dict):
            return {self._as_text(key): self._as_text(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._as_text, value))
        return self._start_of_a_control.sub(r"\1 ", value) if isinstance(value, str) else value

    def by_template(
        self, messages: list[dict[str, Any]], tools: list[dict[str, Any]] | None = None
    ) -> str:
        text = super().by_template(self._as_text(messages), self._as_text(tools))
        # Some templates open a thinking block even with thinking off. Close it, or a JSON answer
        # would be written inside it.
        closings = (end for start, end in _THINKING.items() if text.rstrip().endswith(start))
        return text + "".join(f"\n{closing}\n\n" for closing in closings)

    def read_answer(self, completion: Completion) -> str:
        """Leaves out any thinking, which some models do even when they are told not to."""
        tokenizer = self.model.tokenizer
        whole: str = tokenizer.decode(completion.token_ids, skip_special_tokens=False)
        for opening, closing in _THINKING.items():
            if closing in completion.text:
                return completion.text.rpartition(closing)[2]
            # The marker may be a special token, which is stripped from `completion.text`.
            if closing in whole:
                return self.text_of(self.encode(whole.rpartition(closing)[2]))
            may_yet_open = completion.finish == "unfinished" and opening.startswith(whole.lstrip())
            if may_yet_open or whole.lstrip().startswith(opening):
                return ""
        return completion.text
