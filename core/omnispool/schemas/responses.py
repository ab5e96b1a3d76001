"""A request for a response, in the shape of the `openai` package's types."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from omnispool.schemas.chats import InputAudio, MediaUrl


class InputPart(BaseModel):
    """Holds text or a file. A file's URL is an s3://, http(s):// or data URL."""

    type: Literal[
        "input_text", "output_text", "refusal", "input_image", "input_audio", "input_file"
    ]
    text: str = ""
    refusal: str = ""
    image_url: MediaUrl | str | None = None
    input_audio: InputAudio | None = None
    file_url: str | None = None
    file_data: str | None = None
    file_id: str | None = Field(None, description="Not supported.")


class InputItem(BaseModel):
    """Holds a message, a call of a function, or a call's output."""

    type: Literal["message", "function_call", "function_call_output", "reasoning"] = "message"
    role: Literal["system", "developer", "user", "assistant"] = "user"
    content: list[InputPart] | str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    output: list[InputPart] | str = ""


class ResponseTool(BaseModel):
    """Offers a tool, or chooses one. Only the type `function` can be called."""

    type: str
    name: str = ""
    description: str | None = None
    parameters: dict[str, Any] | None = None


class TextFormat(BaseModel):
    """Says whether the answer is text or JSON, and holds any schema."""

    type: Literal["text", "json_object", "json_schema"] = "text"
    shape: dict[str, Any] = Field({"type": "object"}, alias="schema")


class TextOptions(BaseModel):
    """Holds the answer's format."""

    format: TextFormat | None = None


class ResponseRequest(BaseModel):
    """Asks for the next turn of a conversation. It also takes a chat's and a job's own options."""

    model_config = ConfigDict(extra="allow")

    input: list[InputItem] | str = Field(min_length=1)
    instructions: str | None = None
    previous_response_id: str | None = Field(None, max_length=100)
    background: bool | None = Field(None, description="Answer at once, and run on.")
    include: list[str] | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    text: TextOptions | None = None
    tools: list[ResponseTool] | None = None
    tool_choice: Literal["none", "auto", "required"] | ResponseTool | None = None
