"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("owner", "description")),
        Column("format", Integer, nullable=False),
        Column("name", Text),
        Column("rows", BigInteger, nullable=False),
        Column("created_at", Double, nullable=False),
    )
    op.create_index("datasets_by_owner", "datasets", ["owner", "id"])

    op.create_table(
        "jobs",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("owner", "kind", "status")),
        *(Column(name, Text) for name in ("parent", "dataset", "events", "origin", "stage", "error")),
        *(Column(name, Text) for name in ("request_id", "idempotency_key", "fingerprint")),
        *(Column(name, Integer, nullable=False) for name in ("format", "attempt", "crashes", "losses")),
        *(Column(name, Double, nullable=False) for name in ("progress", "created_at")),
        *(Column(name, Double) for name in ("lease_until", "started_at", "finished_at")),
    )
    op.create_index("jobs_by_owner", "jobs", ["owner", "id"])
    op.create_index("jobs_by_status", "jobs", ["status", "id"])
    op.create_index("jobs_by_parent", "jobs", ["parent"])
    op.create_index("jobs_by_idempotency_key", "jobs", ["owner", "idempotency_key"], unique=True)

    op.create_table("requests", Column("job", Text, primary_key=True), Column("body", Text, nullable=False))
    op.create_table("garbage", Column("prefix", Text, primary_key=True), Column("due", Double, nullable=False))
    op.create_table(
        "workers",
        Column("id", Text, primary_key=True),
        Column("slots", Integer, nullable=False),
        Column("host", Text, nullable=False),
        Column("lease_until", Double, nullable=False),
    )
    op.create_table(
        "tallies",
        *(Column(name, Text, primary_key=True) for name in ("kind", "outcome")),
        Column("bucket", Integer, primary_key=True),
        Column("jobs", BigInteger, nullable=False),
        Column("seconds", Double, nullable=False),
    )
