"""Draft a migration from the difference between the tables and a running database.

eval "$(omnispool env)" && python migrations/generate.py "Add a column"
"""

import sys

from alembic import command
from alembic.script import ScriptDirectory

from omnispool.settings import load_settings
from omnispool.store.database import Database
from omnispool.store.migrate import alembic_config

if __name__ == "__main__":
    _, message = sys.argv
    with Database(load_settings()).transaction() as connection:
        config = alembic_config()
        config.attributes["connection"] = connection
        number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
        command.revision(config, message, autogenerate=True, rev_id=f"{number:04}")
