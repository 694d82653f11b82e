"""Datasets that share their rows, and remember how their file was read."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("datasets", Column("options", Text))
    op.create_table(
        "pieces",
        Column("id", Text, primary_key=True),
        Column("previous", Text),
        Column("last_row", BigInteger, nullable=False),
        Column("users", Integer, nullable=False),
    )
    op.execute('INSERT INTO pieces (id, last_row, users) SELECT id, "rows", 1 FROM datasets')
