"""Turning the model's output into a `Choice`: its text, tool calls and logprobs."""

import json
from dataclasses import replace
from typing import Any
from uuid import uuid4

from omnispool.jobs.answer_options import must_call_a_tool
from omnispool.schemas.results import Choice, ChosenToken, TokenLogprob, ToolCall
from omnispool.text import storable
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.pipeline.attempt import Attempt

_LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


class ChoiceReader:
    """Reads the completions of one request, including its retries and further samples."""

    def __init__(
        self, attempt: Attempt, family: ChatFamily, request: EngineRequest, tools: list[Any]
    ) -> None:
        self._family, self._request, self._tools = family, request, tools
        self._is_a_call = bool(tools) and must_call_a_tool(attempt.spec)
        self._calls = family.model.tool_calls if tools and not self._is_a_call else None

    def read(self, completion: Completion) -> Choice:
        calls: list[tuple[str, str]] = []
        text = self._said(completion)
        if self._is_a_call and completion.finish == "stop":
            call, text = json.loads(text), ""
            calls = [(call["name"], json.dumps(call["arguments"], ensure_ascii=False))]
        elif self._calls:
            beside, calls = self._calls.read(self._with_special_tokens(completion), self._tools)
            if calls:
                tokens = self._family.encode(beside)
                text = self._said(replace(completion, text=beside, token_ids=tokens))
        is_cut_off = completion.finish == "length"
        return Choice(
            text=text,
            finish_reason="length" if is_cut_off else "tool_calls" if calls else "stop",
            logprobs=self.tokens_of(completion) if self._request.logprobs else None,
            tool_calls=[_tool_call(*call) for call in calls] or None,
        )

    def draft_of(self, unfinished: Completion) -> str:
        """Returns the choice's text so far, for streaming, or "" if it may be a tool call."""
        is_calling = self._calls and self._calls.may_be_calling(
            self._with_special_tokens(unfinished)
        )
        return "" if self._is_a_call or is_calling else self._said(unfinished)

    def tokens_of(self, completion: Completion) -> list[ChosenToken]:
        """Returns the tokens with their logprobs, leaving out end-of-answer tokens."""
        if not self._request.logprobs:
            return []
        tokens = []
        for place, (token, logprob) in enumerate(
            zip(completion.token_ids, completion.logprobs, strict=False)
        ):
            if token not in self._family.end_token_ids:
                others = completion.top_logprobs[place] if self._request.top_logprobs else {}
                likeliest = sorted(others.items(), key=lambda pair: -pair[1])
                top = [self._token(*pair) for pair in likeliest[: self._request.top_logprobs]]
                tokens.append(ChosenToken(**dict(self._token(token, logprob)), top_logprobs=top))
        return tokens

    def _said(self, completion: Completion) -> str:
        # Do not strip reasoning or the model's markers from JSON. No reasoning precedes it, and
        # text that looks like a marker may be part of one of its strings.
        is_json = self._request.json_schema is not None
        return storable(
            completion.text if is_json else self._family.read_answer(completion)
        ).strip()

    def _with_special_tokens(self, completion: Completion) -> str:
        """Returns the text with its special tokens, which some models use to mark a tool call."""
        tokens = [
            token for token in completion.token_ids if token not in self._family.end_token_ids
        ]
        return str(self._family.model.tokenizer.decode(tokens, skip_special_tokens=False))

    def _token(self, token_id: int, logprob: float) -> TokenLogprob:
        spelling = self._family.bytes_of(token_id)
        text = storable(spelling.decode(errors="backslashreplace"))
        return TokenLogprob(token=text, logprob=max(_LEAST_LOGPROB, logprob), bytes=list(spelling))


def _tool_call(name: str, arguments: str) -> ToolCall:
    call_id = f"call_{uuid4().hex[:24]}"
    return ToolCall(id=call_id, name=storable(name[:200]), arguments=storable(arguments))
