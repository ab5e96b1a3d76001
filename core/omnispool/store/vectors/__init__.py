"""Vectors in pgvector. Only this package knows of the extension, which Postgres may lack."""
