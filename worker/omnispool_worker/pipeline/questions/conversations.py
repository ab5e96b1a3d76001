"""Converts a job's `messages` into a prompt for the model's family."""

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.requests import JobSpec, Message
from omnispool_worker.families.chat import ChatFamily, ConversationFamily, Prompt, Turn
from omnispool_worker.media.video.scenes import Scene


def conversation_about(
    family: ChatFamily, spec: JobSpec, scenes: list[Scene], additions: str
) -> Prompt:
    """Returns the job's conversation, with each scene where the messages refer to its input.

    If no message refers to an input, all scenes go at the start of the first user message.
    `additions` is appended to the last message.
    """
    able, messages = _conversation_family(family, spec), spec.messages or []
    if len(scenes) != len(spec.inputs):  # scenes are matched to inputs by position
        message = "One of the inputs has neither sound nor a picture in the range that is read."
        raise PermanentFault(Code.UNSUPPORTED_INPUT, message)
    media = able.media(scenes)
    turns = [Turn(message.role, _content(message, media)) for message in messages]
    if not any(part.input is not None for message in messages for part in message.content):
        first = next(turn for turn in turns if turn.role == "user")
        first.content[:0] = [part for of_scene in media for part in of_scene]
    turns[-1].content.append(additions)
    return able.conversation(turns, spec.system)


def conversation_ending_in(family: ChatFamily, spec: JobSpec, text: str) -> Prompt:
    """Returns the conversation without its media, and with `text` in place of the last message."""
    earlier = [Turn(message.role, [message.text]) for message in (spec.messages or [])[:-1]]
    return _conversation_family(family, spec).conversation(
        [*earlier, Turn("user", [text])], spec.system
    )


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
