"""Converts a job's `messages` into a prompt for the model's family."""

from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import JobSpec, Message, MessagePart
from omnispool_worker.families.chat import ChatFamily, ConversationFamily, Prompt, Turn
from omnispool_worker.media.video.scenes import Scene
from omnispool_worker.pipeline.questions.tools import fields_about_tools

Tools = list[dict[str, Any]]


def conversation_about(
    family: ChatFamily, spec: JobSpec, scenes: list[Scene], additions: str, tools: Tools
) -> Prompt:
    """Returns the job's conversation, with each scene where the messages refer to its input.

    If no message refers to an input, all scenes go at the start of the first user message.
    `additions` is appended to the last message.
    """
    able, messages = _conversation_family(family, spec), _messages(spec)
    if len(scenes) != len(spec.inputs):  # scenes are matched to inputs by position
        message = "One of the inputs has neither sound nor a picture in the range that is read."
        raise PermanentFault(Code.UNSUPPORTED_INPUT, message)
    media = able.media(scenes)
    turns = [_turn(message, _content(message, media), tools) for message in messages]
    if not any(part.input is not None for message in messages for part in message.content):
        first = next(turn for turn in turns if turn.role == "user")
        first.content[:0] = [part for of_scene in media for part in of_scene]
    turns[-1].content.append(additions)
    return _prompt(able, turns, spec, tools)


def conversation_ending_in(family: ChatFamily, spec: JobSpec, text: str, tools: Tools) -> Prompt:
    """Returns the conversation without its media, and with `text` in place of the last message."""
    *earlier, last = _messages(spec)
    turns = [_turn(message, [message.text], tools) for message in earlier]
    return _prompt(
        _conversation_family(family, spec), [*turns, _turn(last, [text], tools)], spec, tools
    )


def _messages(spec: JobSpec) -> list[Message]:
    return spec.messages or [Message(role="user", content=[MessagePart(text=spec.prompt or "")])]


def _turn(message: Message, content: Prompt, tools: Tools) -> Turn:
    """Converts a message. Without `tools`, earlier tool calls and results become plain text."""
    if tools:
        return Turn(message.role, content, fields_about_tools(message))
    if message.role == "tool":
        return Turn("user", ["The tool's result: ", *content])
    calls = (f"\nI called {call.name}({call.arguments})." for call in message.tool_calls or [])
    return Turn(message.role, [*content, *calls])


def _prompt(family: ConversationFamily, turns: list[Turn], spec: JobSpec, tools: Tools) -> Prompt:
    if tools:
        return family.conversation_with_tools(turns, spec.system, tools)
    return family.conversation(turns, spec.system)


def _conversation_family(family: ChatFamily, spec: JobSpec) -> ConversationFamily:
    if not isinstance(family, ConversationFamily):
        message = f"The family of {spec.model} takes a `prompt`, and no `messages`."
        raise PermanentFault(Code.UNSUPPORTED_OPTION, message)
    return family


def _content(message: Message, media: list[Prompt]) -> Prompt:
    content: Prompt = []
    follows_text = False
    for part in message.content:
        if part.input is not None:
            content += media[part.input]
        else:
            content.append(f"\n{part.text}" if follows_text else part.text or "")
        follows_text = part.input is None
    return content
