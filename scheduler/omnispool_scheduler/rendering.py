"""Rendering a stored result without holding up the scheduler's other loops."""

from collections.abc import Callable
from typing import Any

from omnispool.formats.table import render_in_limited_process
from omnispool.store.jobs.results import SMALL_RESULT_BYTES


def render(renderer: Callable[..., bytes], result_json: str, *arguments: Any) -> bytes:
    """Calls the renderer directly for a small result, and in a limited process otherwise."""
    if len(result_json) <= SMALL_RESULT_BYTES:
        return renderer(result_json, *arguments)
    return render_in_limited_process(renderer, result_json, *arguments)
