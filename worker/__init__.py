"""Job records, storage, the runner and the Celery app."""
