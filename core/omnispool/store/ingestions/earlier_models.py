"""Whether the model that did an earlier job is one that a later ingestion accepts."""

from typing import Any

from sqlalchemy import Connection, Row, case, cast, func, text
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH

from omnispool.schemas.results import WarningCode
from omnispool.store.tables import JobRow

# A loose index scan, with one lookup for each model. DISTINCT would read every job.
_MODELS_OF_JOBS = text("""
    WITH RECURSIVE found (model) AS (
        SELECT min(model) FROM jobs
        UNION ALL
        SELECT (SELECT min(model) FROM jobs WHERE model > found.model)
        FROM found WHERE model IS NOT NULL
    )
    SELECT model FROM found WHERE model IS NOT NULL
""")
_WAS_NAMED = JobRow.spec["model_was_named"].as_boolean()
_LACKED_A_LANGUAGE = func.jsonb_path_exists(
    cast(JobRow.result["warnings"], JSONB),
    cast(f'$[*] ? (@.code == "{WarningCode.OTHER_LANGUAGE}")', JSONPATH),
)
# The columns that `has_suitable_model` reads. A result is parsed only if its job named a model.
MODEL_COLUMNS = (
    JobRow.model,
    _WAS_NAMED.label("model_was_named"),
    case((_WAS_NAMED, _LACKED_A_LANGUAGE)).label("lacked_a_language"),
)


def models_of_jobs(connection: Connection) -> list[str]:
    return list(connection.scalars(_MODELS_OF_JOBS))


def has_suitable_model(earlier: Row[*tuple[Any, ...]], model: str | None, is_named: bool) -> bool:
    """Says whether an earlier job's model will do for work that is now meant for `model`.

    Work that names no model stays done when the default changes. An earlier job that does not
    record whether it named its model is taken to have named none, so that it stays done too.
    """
    if is_named:
        return bool(earlier.model == model)
    # A job that named its model kept it even for languages that the model lacks. The new work names
    # none, and would move such speech to another model, so that job's result will not do.
    return not earlier.model_was_named or (earlier.model == model and not earlier.lacked_a_language)
