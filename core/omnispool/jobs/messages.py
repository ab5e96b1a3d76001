"""Checking a job's `messages`."""

from omnispool.errors import Code, Refusal
from omnispool.schemas.requests import JobOptions
from omnispool.text import counted


def check_messages(options: JobOptions, input_count: int) -> None:
    """Refuses a conversation that is malformed, or that places the job's inputs wrongly."""
    if options.messages is None:
        return
    if options.prompt:
        raise _refusal("takes the place of `prompt`. Give one of the two.")
    if not options.messages or options.messages[-1].role == "assistant":
        raise _refusal("must end with a user's or a tool's message, which is answered.")
    if not any(message.role == "user" for message in options.messages):
        raise _refusal("needs a user's message.")
    placed = []
    for message in options.messages:
        if message.tool_calls and message.role != "assistant":
            raise _refusal("may have `tool_calls` only in an assistant's message.")
        for part in message.content:
            if (part.text is None) == (part.input is None):
                raise _refusal("has a part with neither or both of `text` and `input`.")
            if part.input is not None and message.role != "user":
                raise _refusal("may place an input only in a user's message.")
            if part.input is not None:
                placed.append(part.input)
    if placed and placed != list(range(input_count)):
        inputs = counted(input_count, "input")
        raise _refusal(f"must place every input once and in order, or none. The job has {inputs}.")


def _refusal(problem: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"`messages` {problem}", param="messages")
