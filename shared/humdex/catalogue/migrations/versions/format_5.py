"""Add reversible pruning, tombstones, guest playback, and a file's ctime, timed lyrics and sidecars.

Existing file locations get `changed_ns` 0, so the next sync hashes their files once and extracts nothing.
"""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    for table in ("songs", "song_references"):
        op.add_column(table, sa.Column("is_pruned", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("places", sa.Column("changed_ns", sa.BigInteger, nullable=False, server_default="0"))
    for name in ("timed_lyrics", "sidecar_signature"):
        op.add_column("places", sa.Column(name, sa.Text, nullable=False, server_default=""))

    for name in ("music", "reference_key"):
        op.drop_index(f"ix_places_{name}", "places")
    op.create_index("ix_places_music_presence", "places", ["music", "is_missing", "is_away", "name"])
    op.create_index("ix_places_reference_presence", "places", ["reference_key", "is_missing", "key"])
    if op.get_bind().dialect.name == "postgresql":
        op.create_index("ix_places_within_prefix", "places", [sa.text("substr(within, 1, 1000)")])
    _create_tombstones()
    op.create_table(
        "guest_playback",
        sa.Column("content_hash", sa.Text, primary_key=True),
        sa.Column("heard_bitmap", sa.LargeBinary, nullable=False),
    )


def _create_tombstones() -> None:
    names_by_type = {
        sa.Text: ("music", "melody_sha256", "sha256"),
        sa.LargeBinary: ("location", "within"),
        sa.BigInteger: ("size_bytes", "modified_ns", "changed_ns"),
        sa.Integer: ("tune_number", "tune_count"),
    }
    op.create_table(
        "tombstones",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, kind, nullable=False) for kind, names in names_by_type.items() for name in names),
    )
    for name in names_by_type[sa.Text]:
        op.create_index(f"ix_tombstones_{name}", "tombstones", [name])
