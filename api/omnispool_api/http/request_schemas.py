"""Describes request bodies for the OpenAPI document.

Routes read their own bodies, in order to limit and stream them, so FastAPI cannot infer these.
"""

from typing import Any

from pydantic import BaseModel

from omnispool.jobs.options import ValueKind, options_of_kind
from omnispool.openai.transcriptions import DEFAULT_MODEL, GRANULARITIES, RESPONSE_FORMATS
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.requests import JobOptions, JobRequest

FILE = {"type": "string", "format": "binary"}


def inline_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Returns a model's JSON Schema with its references resolved."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict):
            target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
            return {key: inline(item) for key, item in (target | node).items() if key != "$ref"}
        return [inline(item) for item in node] if isinstance(node, list) else node

    return dict(inline(schema))


def request_body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def json_body(model: type[BaseModel]) -> dict[str, Any]:
    return request_body({"application/json": {"schema": inline_schema(model)}})


def _job_form() -> dict[str, Any]:
    schema = inline_schema(JobOptions)
    as_json = {"type": "string", "description": "JSON, as a string."}
    schema["properties"] = {"file": {"type": "array", "items": FILE}} | schema["properties"]
    schema["properties"] |= dict.fromkeys(options_of_kind(ValueKind.JSON), as_json)
    return schema | {"title": "JobForm", "required": ["file"]}


JOB_REQUEST_BODY = request_body(
    {
        "application/json": {
            "schema": inline_schema(JobRequest),
            "examples": {
                "transcribe": {
                    "summary": "Transcribe an object",
                    "value": {"inputs": [{"uri": "s3://media/call 1.mp3"}]},
                },
                "translate": {
                    "summary": "Translate each side of a call to English",
                    "value": {
                        "task": "translate",
                        "inputs": [{"uri": "s3://media/llamada.wav"}],
                        "language": "es",
                        "channels": "split",
                        "metadata": {"ticket": "T-1"},
                    },
                },
            },
        },
        "multipart/form-data": {"schema": _job_form()},
    }
)

INGESTION_REQUEST_BODY = request_body(
    {
        "application/json": {
            "schema": inline_schema(IngestionRequest),
            "example": {
                "source": "s3://media/calls/",
                "include": ["*.wav"],
                "job": {"task": "transcribe"},
                "output": "s3://media/out/",
                "formats": ["json", "srt"],
            },
        }
    }
)

_FILE_FORM = {"file": FILE, "purpose": {"enum": ["batch"]}}
FILE_REQUEST_BODY = request_body(
    {
        "multipart/form-data": {
            "schema": {"type": "object", "required": list(_FILE_FORM), "properties": _FILE_FORM}
        }
    }
)

_CREATED = {"bucket": {"name": "media"}, "object": {"key": "calls/call+1.wav"}}
S3_EVENTS_BODY = request_body(
    {
        "application/json": {
            "schema": {"type": "object", "properties": {"Records": {"type": "array"}}},
            "example": {"Records": [{"eventName": "ObjectCreated:Put", "s3": _CREATED}]},
        }
    }
)

AUDIO_REQUEST_BODY = request_body(
    {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file"],
                "properties": {
                    "file": FILE,
                    "model": {"type": "string", "default": DEFAULT_MODEL},
                    "language": {"type": "string"},
                    "prompt": {"type": "string"},
                    "temperature": {"type": "number", "minimum": 0, "maximum": 2},
                    "response_format": {"enum": RESPONSE_FORMATS, "default": "json"},
                    "stream": {"type": "boolean", "default": False},
                    "timestamp_granularities[]": {
                        "type": "array",
                        "items": {"enum": GRANULARITIES},
                    },
                },
            }
        }
    }
)
