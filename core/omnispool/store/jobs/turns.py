"""The steps that are due, grouped into waiting lines so that workers serve each owner in turn."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import text

from omnispool.schemas.requests import Priority
from omnispool.store.database import Database

StepKind = Literal["whole", "join", "stretch", "question", "embedding"]

IS_DUE = "status = 'queued' AND NOT paused AND not_before <= statement_timestamp()"
# Both recursive queries are loose index scans, with one lookup for each distinct value. DISTINCT
# would read every queued step.
_MODELS_WITH_DUE_STEPS = text(f"""
    WITH RECURSIVE models AS (
        (SELECT model FROM steps WHERE {IS_DUE} ORDER BY model LIMIT 1)
        UNION ALL
        SELECT next.* FROM models, LATERAL (
            SELECT model FROM steps WHERE {IS_DUE} AND model > models.model ORDER BY model LIMIT 1
        ) AS next
    )
    SELECT model FROM models
""")
_HEADS = f"""
    SELECT model, priority, owner, needs_download, kind, queued_at FROM steps
    WHERE {IS_DUE} AND model = :model
"""
_LINES = text(f"""
    WITH RECURSIVE lines AS (
        ({_HEADS} ORDER BY 2, 3, 4, 5, 6 LIMIT 1)
        UNION ALL
        SELECT next.* FROM lines, LATERAL (
            {_HEADS} AND (priority, owner, needs_download, kind)
                > (lines.priority, lines.owner, lines.needs_download, lines.kind)
            ORDER BY 2, 3, 4, 5, 6 LIMIT 1
        ) AS next
    )
    SELECT * FROM lines
""")
# SQL that follows WHERE, to pick the `count` oldest steps of one WaitingLine. The other parameters
# are that line's fields.
FIRST_STEPS_OF_A_LINE = """
    model = :model AND priority = :priority AND owner = :owner
    AND needs_download = :needs_download AND kind = :kind
    ORDER BY queued_at, id LIMIT :count
"""


@dataclass(frozen=True)
class WaitingLine:
    """The due steps that share a model, priority, owner and kind, and the need for a download."""

    model: str
    priority: Priority
    owner: str
    needs_download: bool
    kind: StepKind
    oldest: datetime


def waiting_lines(database: Database, model: str) -> list[WaitingLine]:
    with database.transaction() as connection:
        return [WaitingLine(*row) for row in connection.execute(_LINES, {"model": model})]


def models_with_due_steps(database: Database) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(_MODELS_WITH_DUE_STEPS))
