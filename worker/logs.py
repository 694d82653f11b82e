"""Logs as JSON lines, with the ids of the request and the job, and without secrets."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

log = logging.getLogger("driftfit")

_ids: ContextVar[dict[str, str | None]] = ContextVar("ids")


@contextmanager
def logging_ids(**ids: str | None) -> Iterator[None]:
    """Adds these ids to every line that is logged meanwhile."""
    token = _ids.set(_ids.get({}) | ids)
    try:
        yield
    finally:
        _ids.reset(token)


def event(message: str, level: int = logging.INFO, **fields: object) -> None:
    log.log(level, message, extra={"fields": fields})


def redact(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


class _JsonLines(logging.Formatter):
    def __init__(self, secrets: Sequence[str]) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage(), **_ids.get({}), **getattr(record, "fields", {})}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower()}
        for name, value in fields.items():
            if value is not None:
                line[name] = redact(value, self._secrets) if isinstance(value, str) else value
        return json.dumps(line, default=str)


def configure_logs(secrets: Sequence[str]) -> None:
    """Sends this project's events, and every library's warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines(secrets))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
