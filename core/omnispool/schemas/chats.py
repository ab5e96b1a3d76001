"""A chat request, in the shape of the `openai` package's types."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from omnispool.schemas.requests import MAX_MESSAGES


class MediaUrl(BaseModel):
    """Names a file."""

    url: str = Field(description="An s3://, http(s):// or data URL.")


class InputAudio(BaseModel):
    """Holds a recording."""

    data: str = Field(description="In base64.")
    format: str = ""


class ContentPart(BaseModel):
    """Holds text or a file, in the field that its `type` names."""

    type: Literal["text", "refusal", "input_audio", "image_url", "audio_url", "video_url"]
    text: str | None = None
    refusal: str | None = None
    input_audio: InputAudio | None = None
    image_url: MediaUrl | str | None = None
    audio_url: MediaUrl | str | None = None
    video_url: MediaUrl | str | None = None


class FunctionCall(BaseModel):
    """Names a function, and holds the arguments for it as JSON text."""

    name: str
    arguments: str = ""


class ChatToolCall(BaseModel):
    """Holds a call that an assistant made earlier."""

    id: str = ""
    function: FunctionCall


class Function(BaseModel):
    """Describes a function that the model may call."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class ChatTool(BaseModel):
    """Offers a tool, or chooses one. Only the type `function` can be called."""

    type: str
    function: Function | None = None


class ChatMessage(BaseModel):
    """Holds one turn of a conversation. The older `function` role and calls are refused."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[ContentPart] | str | None = None
    tool_calls: list[ChatToolCall] | None = None
    tool_call_id: str | None = None
    function_call: Any = None


class NamedSchema(BaseModel):
    """Holds the JSON Schema of the answer. It is enforced whether or not `strict` is set."""

    shape: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    """Says whether the answer is text or JSON."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    """Says whether a stream ends with a chunk that holds the usage."""

    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """Asks for the next turn of a conversation. It also takes a job's own options."""

    model_config = ConfigDict(extra="allow")

    model: str | None = None
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES)
    max_completion_tokens: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    response_format: ResponseFormat | None = None
    store: bool | None = Field(None, description="With false, it is erased once it is delivered.")
    stream: bool = False
    stream_options: StreamOptions | None = None
    tools: list[ChatTool] | None = None
    tool_choice: Literal["none", "auto", "required"] | ChatTool | None = None
