"""Draft a migration from the difference between the tables and a running database.

eval "$(omnispool env)" && python migrations/generate.py 0004 "Add a column"
"""

import sys

from alembic import command

from omnispool.settings import load_settings
from omnispool.store.database import Database
from omnispool.store.migrate import alembic_config

if __name__ == "__main__":
    with Database(load_settings()).transaction() as connection:
        config = alembic_config()
        config.attributes["connection"] = connection
        command.revision(config, sys.argv[2], autogenerate=True, rev_id=sys.argv[1])
