"""Compiling a schema's grammar in a limited process first, to see that vLLM can afford it.

vLLM compiles the grammar in a job process and again in the engine. A short schema can ask for an
array of a million items, and running out of memory for that grammar aborts the process.
"""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.runtime.limited_processes import Limits, OverLimit, call_in_limited_process

_LIMITS = Limits(cpu_seconds=2, memory_bytes=256 * 1024**2)


def check_grammar_cost(schema: dict[str, Any]) -> None:
    """Blocks, and raises if the grammar costs too much to compile. vLLM checks its validity."""
    if not _is_affordable(json.dumps(schema)):
        raise PermanentFault(
            Code.INVALID_SCHEMA,
            f"`json_schema` takes more than {_LIMITS.cpu_seconds:g} s or "
            f"{_LIMITS.memory_bytes // 1024**2} MiB to compile for the model. Simplify it, or "
            "lower bounds such as `maxItems`.",
        )


@lru_cache(256)
def _is_affordable(schema_json: str) -> bool:
    try:
        call_in_limited_process(_LIMITS, _compile, schema_json)
    except OverLimit:
        return False
    return True


def _compile(schema_json: str) -> None:
    from llguidance import LLMatcher

    with suppress(ValueError):
        LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(schema_json))
