"""Parameters and headers that several routes use."""

from typing import Annotated

from fastapi import Header, Path

Id = Annotated[str, Path(alias="id")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=1024,
        description="For 24 hours, the same key and request give the same answer.",
    ),
]


def attachment(filename: str) -> dict[str, str]:
    """Returns headers by which a browser saves users' text, and never shows it as a page."""
    return {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "X-Content-Type-Options": "nosniff",
    }
