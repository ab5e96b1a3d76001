"""Reading a reply whose server may be of a later release than the client.

The server and the client share their models. The server refuses a field or a choice that it does
not know, since that is a mistake in a request. The client keeps both, since lists such as the tasks
and the kinds of redaction grow from one release to the next.
"""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

Reply = TypeVar("Reply", bound=BaseModel)

_IN_A_REPLY = object()


def parse_reply(model: type[Reply], content: str | bytes) -> Reply:
    """Parses JSON from the API. Unknown fields become attributes, at any depth."""
    return model.model_validate_json(content, extra="allow", context=_IN_A_REPLY)


def _keep_unknown_choice(
    value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
) -> Any:
    return value if info.context is _IN_A_REPLY and isinstance(value, str) else validate(value)


# Marks a field to which a newer server may add values: `Annotated[Literal[...], MAY_GROW]`.
# `parse_reply` accepts any string in such a field, so that older clients keep working.
MAY_GROW = WrapValidator(_keep_unknown_choice)
