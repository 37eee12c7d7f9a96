"""The Alembic migrations that every process runs at start."""
