"""What a handler's job is about, so that unwanted deliveries are ignored in batches."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("topic", sa.Text))
