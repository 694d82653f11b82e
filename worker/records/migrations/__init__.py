"""Alembic migrations. They are applied when the service or a worker starts."""
