"""Run by Alembic, on the connection that `omnispool migrate` hands it."""

from alembic import context

from omnispool.store.tables import Base

context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
with context.begin_transaction():
    context.run_migrations()
