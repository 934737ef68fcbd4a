"""What the dashboard stores beyond the first release. Like every revision, this imports nothing of AutoDev."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("holds", sa.Column("paused_by", sa.Text))
