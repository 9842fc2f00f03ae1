"""The catalogue's tables. A change here needs a migration, and an entry in `database.FORMATS`.

Python code refers to a column by its `key` where it has one. Raw SQL and migrations use the SQL name.
A result row accepts either in a lookup, but `_asdict()` and `**row` give the SQL names.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
    text,
    type_coerce,
)

from humdex.catalogue.modification_stamp import ModificationStamp, decode_stamp, encode_stamp

# SQLite makes a primary key the row id only under the exact name INTEGER.
_Key = BigInteger().with_variant(Integer, "sqlite")

# PostgreSQL's B-trees refuse entries above 2.7 KB, so only this much of a directory prefix is indexed.
INDEXED_PREFIX_BYTES = 1000


class _Stamp(TypeDecorator[ModificationStamp]):
    """Stores a `ModificationStamp` as a 64-bit integer."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: ModificationStamp | None, dialect: Dialect) -> int | None:
        return None if value is None else encode_stamp(value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> ModificationStamp | None:
        return None if value is None else decode_stamp(value)


metadata = MetaData()

# One row. `revision` increases whenever a line is added or removed, and `last_key` also on an edit.
counters = Table(
    "counters",
    metadata,
    Column("revision", BigInteger, nullable=False),
    Column("last_key", BigInteger, nullable=False),
)

# A title or an artist is derived from the files' tags, unless `has_user_title` or `has_user_artist` is set.
# `has_user_artist` is NULL while it is unknown, which lasts until the song's file is read again.
songs = Table(
    "songs",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False, unique=True),
    Column("title", Text, nullable=False, index=True),
    Column("artist", Text, nullable=False),
    Column("album", Text, nullable=False, server_default=""),
    Column("track", Integer, nullable=False, server_default="0"),
    Column("keeps_title", Boolean, nullable=False, server_default=false(), key="has_user_title"),
    Column("keeps_artist", Boolean, key="has_user_artist"),
    # Set by an application. `metadata` is a JSON object as text, which every driver returns unchanged.
    Column("external_id", Text, index=True, unique=True),
    Column("metadata", Text, nullable=False, server_default="{}"),
    # The folded title and artist. The C collation makes the sort order independent of the locale.
    Column("search_text", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False),
    # The folded words of the files' other tags, names and directories, and those of the lyrics.
    Column("other_words", Text, nullable=False, server_default=""),
    Column("lyrics_words", Text, nullable=False, server_default=""),
    # Set when a sync prunes the song's last files. See `humdex.catalogue.pruning`.
    Column("is_pruned", Boolean, nullable=False, server_default=false()),
    # PostgreSQL's B-trees refuse entries above 2.7 KB, which a folded name or a path can reach.
    Index("ix_songs_search_text", "search_text").ddl_if(dialect="sqlite"),
)

# `requested_title` and `requested_artist` are the names in the import request. Editing the song does not
# change them, so a repeated import recognises the file. `sha256` is the digest of the first imported file.
# An import under the song's external id replaces the reference that has `is_external`.
references = Table(
    "song_references",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("song_key", _Key, ForeignKey("songs.key", ondelete="CASCADE"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("melody_sha256", Text, nullable=False, index=True),
    Column("given_title", Text, nullable=False, key="requested_title"),
    Column("given_artist", Text, nullable=False, key="requested_artist"),
    Column("is_external", Boolean, nullable=False, server_default=false()),
    Column("extractor", Text, nullable=False),
    Column("duration_s", Double, nullable=False, index=True),
    # Set when a sync prunes this reference's files while its song has others.
    Column("is_pruned", Boolean, nullable=False, server_default=false()),
)

# Expressions on `references` joined with `songs`.
IS_SEARCHABLE = ~references.c.is_pruned & ~songs.c.is_pruned
IS_PRUNED = type_coerce(references.c.is_pruned | songs.c.is_pruned, Boolean).label("is_pruned")

# The files that contain a reference. A confirmed hum has none. A missing reference retains its last one.
file_locations = Table(
    "places",
    metadata,
    Column("key", _Key, primary_key=True, autoincrement=False),
    Column("reference_key", _Key, ForeignKey("song_references.key", ondelete="CASCADE"), nullable=False),
    # A digest of the audio packets, or of the notes and the title. Retagging a recording does not change it.
    Column("music", Text, nullable=False, key="content_hash"),
    # For a client's file, `path` is the server's copy or empty, and `client_file_id` is opaque.
    Column("path", LargeBinary, nullable=False),
    Column("alias", Text, index=True, key="client_file_id"),
    Column("upload", Text, index=True, key="upload_id"),
    # The directory with a trailing separator, or a client's opaque equivalent.
    Column("within", LargeBinary, nullable=False, key="directory_prefix"),
    Column("is_missing", Boolean, nullable=False, index=True),
    Column("is_away", Boolean, nullable=False, key="is_unmounted"),  # Missing, but its drive may return.
    Column("size_bytes", BigInteger, nullable=False),
    Column("modified_ns", _Stamp, nullable=False),
    Column("changed_ns", BigInteger, nullable=False, server_default="0"),  # The ctime, or 0 if unknown.
    # Reserved for lyrics with timestamps, and for the stat signature of the files that hold them.
    Column("timed_lyrics", Text, nullable=False, server_default=""),
    Column("sidecar_signature", Text, nullable=False, server_default=""),
    Column("sha256", Text, nullable=False, index=True),
    Column("tune_number", Integer, nullable=False),
    Column("tune_count", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("folders", Text, nullable=False, key="display_directory"),
    # The remaining columns are the fields of `Track`.
    Column("title", Text, nullable=False, index=True),
    Column("artist", Text, nullable=False),
    Column("album", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("other_artists", Text, nullable=False),
    Column("lyrics", Text, nullable=False),
    Column("start_s", Double, nullable=False),
    Column("end_s", Double, nullable=False),
    Index("ix_places_within", "directory_prefix", postgresql_using="hash"),
    Index("ix_places_path", "path", postgresql_using="hash"),
    Index("ix_places_missing_title", "is_missing", "title"),
    Index("ix_places_music_presence", "content_hash", "is_missing", "is_unmounted", "name"),
    Index("ix_places_reference_presence", "reference_key", "is_missing", "key"),
    # Serves range queries, which the hash index cannot.
    Index("ix_places_within_prefix", text(f"substr(within, 1, {INDEXED_PREFIX_BYTES})")).ddl_if(
        dialect="postgresql"
    ),
)

# Music that the user removed, which a sync does not add again: one row for each tune and file location.
# `location` is the file's path or client file id. The other columns are as in `file_locations`.
tombstones = Table(
    "tombstones",
    metadata,
    Column("id", Text, primary_key=True),  # A digest of `content_hash` and `location`.
    Column("music", Text, nullable=False, index=True, key="content_hash"),
    Column("melody_sha256", Text, nullable=False, index=True),
    Column("sha256", Text, nullable=False, index=True),
    Column("location", LargeBinary, nullable=False),
    Column("within", LargeBinary, nullable=False, key="directory_prefix"),
    Column("size_bytes", BigInteger, nullable=False),
    Column("modified_ns", BigInteger, nullable=False),
    Column("changed_ns", BigInteger, nullable=False),
    Column("tune_number", Integer, nullable=False),
    Column("tune_count", Integer, nullable=False),
)

lines = Table(
    "lines",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column(
        "reference_key",
        _Key,
        ForeignKey("song_references.key", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    Column("origin", Integer, nullable=False, key="source_type"),
    Column("name", Text, nullable=False),
    Column("prominence", Double, nullable=False),
    Column("duration_s", Double, nullable=False),
    Column("melody", LargeBinary, nullable=False),
    # Lets the indexer list the lines without reading their melodies.
    Index("ix_lines_duration", "id", "duration_s"),
)

# The server's durable jobs. `role` is the service that runs the next stage. Times are Unix timestamps.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("progress", Double, nullable=False),
    Column("created_at", Double, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("upload", Text, index=True),
    Column("options", JSON),
    Column("attempts", Integer, nullable=False),
    Column("lease", Text, index=True),
    Column("lease_ends_at", Double),
    Column("result", JSON),
    Column("error", JSON),
    Index("ix_jobs_turn", "state", "role", "created_at"),
)

# Each shard's published index, in a cluster. `files` describes its segments, by name.
snapshots = Table(
    "snapshots",
    metadata,
    Column("shard", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    Column("files", JSON, nullable=False),
)

# Uploaded files. `sha256` is NULL until the upload is complete.
uploads = Table(
    "uploads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("sha256", Text),
)

# The seconds of each recording that guests have heard. Bit n of the little-endian `heard_bitmap` is second n.
guest_playback = Table(
    "guest_playback",
    metadata,
    Column("content_hash", Text, primary_key=True),
    Column("heard_bitmap", LargeBinary, nullable=False),
)
