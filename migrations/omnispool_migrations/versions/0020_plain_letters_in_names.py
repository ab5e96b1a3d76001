"""Lets a file's name be found without its strokes and ligatures, as Łódź is by Lodz"""

import sqlalchemy as sa
from alembic import op

from omnispool.jobs.names import SEPARATOR, searchable_names

revision = "0020"
down_revision = "0019"

# Only names that were not ASCII once folded can change, and those have the separator.
_NAMES_TO_FOLD = sa.text("""
    SELECT id, split_part(input_names, :separator, 1) FROM jobs
    WHERE id > :after AND strpos(input_names, :separator) > 0 ORDER BY id LIMIT 5000
""").bindparams(separator=SEPARATOR)
_SET_NAMES = sa.text("UPDATE jobs SET input_names = :names WHERE id = :id")


def _as_they_came(both_forms: str) -> str:
    lines = both_forms.split("\n")
    return "\n".join(lines[: (len(lines) + 1) // 2])


def upgrade() -> None:
    connection, after = op.get_bind(), ""
    while rows := connection.execute(_NAMES_TO_FOLD, {"after": after}).all():
        changes = [
            {"id": id_, "names": searchable_names(_as_they_came(both))} for id_, both in rows
        ]
        connection.execute(_SET_NAMES, changes)
        after = rows[-1].id
