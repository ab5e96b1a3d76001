"""Whether the model that did an earlier job is one that a later ingestion accepts."""

from typing import Any

from sqlalchemy import Connection, Row, case, cast, func, text
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH

from omnispool.schemas.results import WarningCode
from omnispool.store.tables import JobRow

# Lists the distinct models of all jobs, with one index lookup for each (a loose index scan). SELECT
# DISTINCT would read every job.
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
# The columns that `has_suitable_model` reads. The CASE spares Postgres from parsing the result's
# JSON, unless the job's request named its model.
MODEL_COLUMNS = (
    JobRow.model,
    _WAS_NAMED.label("model_was_named"),
    case((_WAS_NAMED, _LACKED_A_LANGUAGE)).label("lacked_a_language"),
)


def models_of_jobs(connection: Connection) -> list[str]:
    return list(connection.scalars(_MODELS_OF_JOBS))


def has_suitable_model(earlier: Row[*tuple[Any, ...]], model: str | None, is_named: bool) -> bool:
    """Says whether an earlier job used a model that lets a new request reuse its result.

    `model` is the new request's model, and `is_named` is false if that is only the default. If
    neither request named a model, the result is reused even if the default has changed since. A job
    with no record of whether it named its model is treated as having named none.
    """
    if is_named:
        return bool(earlier.model == model)
    # The new request names no model, so speech in a language that `model` lacks would go to another
    # model. A job that named `model` used it for such speech too, so it cannot be reused if it met
    # any.
    return not earlier.model_was_named or (earlier.model == model and not earlier.lacked_a_language)
