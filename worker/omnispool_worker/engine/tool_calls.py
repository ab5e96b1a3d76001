"""Reading a model's calls of tools, with vLLM's parser for the form that the model writes."""

from typing import Any

from omnispool.errors import SetupError


class VllmToolCallReader:
    """Implements `ToolCallReader`."""

    def __init__(self, parser_name: str, tokenizer: Any) -> None:
        from vllm.tool_parsers import ToolParserManager

        try:
            self._parser_class = ToolParserManager.get_tool_parser(parser_name)
        except KeyError:
            known = ", ".join(ToolParserManager.list_registered())
            raise SetupError(f"`tool_parser` must be one of: {known}.") from None
        self._tokenizer, parser = tokenizer, self._parser_class(tokenizer)
        self._opening: str | None = getattr(parser, "tool_call_start_token", None)

    def read(self, output: str, tools: list[dict[str, Any]]) -> tuple[str, list[tuple[str, str]]]:
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

        request = ChatCompletionRequest(messages=[], tools=tools)
        parser = self._parser_class(self._tokenizer, request.tools)
        found = parser.extract_tool_calls(output, request)
        calls = [(call.function.name, call.function.arguments) for call in found.tool_calls]
        return found.content or "", calls

    def may_be_calling(self, unfinished_output: str) -> bool:
        """Looks for all or part of the token that opens a call. True if the parser names none."""
        if self._opening is None or self._opening in unfinished_output:
            return True
        beginnings = (self._opening[:length] for length in range(1, len(self._opening)))
        return unfinished_output.endswith(tuple(beginnings))
