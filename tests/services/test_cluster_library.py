"""A cluster's index builds, moves and settings, on a real PostgreSQL and S3 server without services."""

import io
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from services.stack import allocate_ports, build_environment, run_program
from sqlalchemy import select

from humdex import Library, LibraryError, Source
from humdex.catalogue.database import Catalogue
from humdex.catalogue.listing import count_songs, list_songs
from humdex.catalogue.schema import file_locations, lines
from humdex.catalogue.shards import Shard
from humdex.catalogue.songs import edit_song
from humdex.catalogue.uploads import UploadStore
from humdex.demo import TUNES_PATH
from humdex.demo.hum import synthesize_demo_hum
from humdex.library.indexing import sync_index
from humdex_services.cluster import indexing
from humdex_services.cluster.library_transfer import move_library
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.cluster.replica import ShardReplica
from humdex_services.connection_factory import open_connections
from humdex_services.jobs.connections import open_catalogue
from humdex_services.settings import Settings, SettingsError

RINGTONE = b"Zigzag:d=8,o=5,b=110:c,g,d,a,e,b,4f#,c#,g#,d#,4a#,f,c6,g,4e,c"
TITLE, HUM = synthesize_demo_hum()


@pytest.fixture
def cluster_settings(servers, embedded_library, tmp_path):
    """The settings of a cluster with the demo tunes, where no service runs."""
    settings = Settings(
        library=embedded_library.folder,
        shards=2,
        redis_url=build_unused_redis_url(),
        **servers.create_library(),
    )
    move_library(settings, to_cluster=True)
    return replace(settings, library=tmp_path / "first")


def build_unused_redis_url():
    return f"redis://127.0.0.1:{allocate_ports()['redis_port']}"


def get_line_ids(snapshot):
    return {line_id for live in snapshot.segments for line_id in live.segment.line_ids[live.alive].tolist()}


def test_concurrent_builds_partition_the_lines_and_never_publish_an_older_revision(
    cluster_settings, tmp_path
):
    with (
        closing(open_connections(cluster_settings)) as first,
        closing(open_connections(replace(cluster_settings, library=tmp_path / "second"))) as second,
    ):
        builders = [indexing.ShardedIndexBuilder(connections) for connections in (first, second)]
        threads = [
            threading.Thread(target=builder.publish_snapshot, kwargs={"rebuild": True})
            for builder in builders
        ]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        replicas = [
            ShardReplica(first.catalogue, ObjectStore(cluster_settings), Shard(n, 2), tmp_path / "reader")
            for n in (1, 2)
        ]
        first_ids, second_ids = (get_line_ids(replica.pull_snapshot()) for replica in replicas)
        with first.catalogue.open_connection() as connection:
            assert sorted([*first_ids, *second_ids]) == sorted(connection.scalars(select(lines.c.id)))
        assert min(len(first_ids), len(second_ids)) >= (len(first_ids) + len(second_ids)) / 3

        outdated = sync_index(replicas[0].catalogue)
        newest = builders[0].publish_snapshot(rebuild=True)
        replicas[0].push_snapshot(outdated)
        assert replicas[0].get_published_revision() == newest > outdated.revision


def test_a_damaged_segment_is_never_searched_and_is_replaced(cluster_settings, tmp_path, monkeypatch):
    store = ObjectStore(cluster_settings)
    with closing(open_connections(cluster_settings)) as connections:
        builder = indexing.ShardedIndexBuilder(connections)
        builder.publish_snapshot(rebuild=False)
        [name] = store.get_object_ages_s("segments/shard-1-of-2")
        damaged_segment = b"".join(store.read_object(name))[::-1]
        store.write_object(name, damaged_segment)
        reader = ShardReplica(connections.catalogue, store, Shard(1, 2), tmp_path / "reader")
        assert reader.pull_snapshot().revision is None
        store.write_object(name, damaged_segment)
        assert len(builder.check_integrity().repairs) == 1
        assert reader.pull_snapshot().revision == connections.catalogue.get_revision()

        builder.publish_snapshot(rebuild=True)
        assert len(store.get_object_ages_s("segments")) == 4
        monkeypatch.setattr(indexing, "_UNPUBLISHED_SEGMENT_TTL_S", -60)
        builder.delete_retired_segments()
        assert len(store.get_object_ages_s("segments")) == 2
        assert builder.check_integrity().repairs == ()


def test_a_library_moves_to_a_cluster_and_back(servers, tmp_path):
    source_directory, target_directory, storage_settings = (
        tmp_path / "old",
        tmp_path / "new",
        servers.create_library(),
    )
    with closing(Catalogue(source_directory, create=True)) as catalogue, Library(source_directory) as library:
        uploads = UploadStore(catalogue)
        with uploads.receive_file("a" * 32, "zig zag.rtttl", io.BytesIO(RINGTONE)):
            pass
        uploaded_song, *_ = library.add([Source(uploads.get_path("a" * 32, "zig zag.rtttl")), TUNES_PATH])
        library.edit(uploaded_song.id, title="Zägzig", artist="Someone")
        with catalogue.begin_transaction() as transaction:
            transaction.connection.execute(file_locations.update().values(client_file_id="far"))
            transaction.connection.execute(
                file_locations.update().filter_by(tune_count=1).values(upload_id="a" * 32)
            )
        songs = library.songs()

    def run_move(direction, directory):
        return run_program(
            "humdex-server", "move", direction, env=build_environment(library=directory, **storage_settings)
        )

    def read_source_files():
        return {path: path.read_bytes() for path in source_directory.rglob("*") if path.is_file()}

    source_files = read_source_files()
    host_settings = Settings(
        library=tmp_path / "host", redis_url=build_unused_redis_url(), **storage_settings
    )
    with closing(open_connections(host_settings)) as connections:
        indexing.ShardedIndexBuilder(connections).publish_snapshot(rebuild=False)
        assert "Uploaded files: 1" in run_move("to-cluster", source_directory).stdout
        replica = ShardReplica(
            connections.catalogue,
            ObjectStore(host_settings),
            Shard(1, host_settings.shards),
            tmp_path / "reader",
        )
        assert replica.get_published_revision() is None
    for to_cluster in (True, False):
        with pytest.raises(LibraryError, match="is not empty"):
            move_library(Settings(library=source_directory, **storage_settings), to_cluster=to_cluster)
    assert read_source_files() == source_files
    with closing(open_catalogue(Settings(library=target_directory, **storage_settings))) as catalogue:
        assert list_songs(catalogue, "", limit=None, offset=0) == songs
        assert list_songs(catalogue, "", limit=None, offset=2) == songs[2:]
        assert [song.id for song in list_songs(catalogue, "zagz SOME", limit=5, offset=0)] == [
            uploaded_song.id
        ]
        assert (count_songs(catalogue, "%"), count_songs(catalogue, lacking="melody")) == (0, 0)
        edit_song(catalogue, uploaded_song.id, title=None, artist="Another")
    assert run_move("to-folder", target_directory).returncode == 0
    with closing(Catalogue(target_directory)) as catalogue:
        assert set(catalogue.execute_raw_query("SELECT alias FROM places")) == {("far",)}
    with Library(target_directory) as library:
        assert [song.id for song in library.songs()] == [song.id for song in songs]
        song = library.song(uploaded_song.id)
        assert (song.title, song.artist) == ("Zägzig", "Another")
        assert song.references[0].path == str(target_directory / "uploads" / ("a" * 32) / "zig zag.rtttl")
        assert library.extract_again(uploaded_song.id)[0].status == "extracted"
        assert library.search(HUM).results[0].title == TITLE


@pytest.mark.parametrize("password", ["s3cret", "s3cret@s3cret", "s3cret@127.0.0.1:s3cret/x#"])
def test_no_error_shows_a_password(cluster_settings, servers, password):
    with pytest.raises(LibraryError) as raised:
        open_catalogue(
            replace(
                cluster_settings,
                catalogue_url=cluster_settings.catalogue_url.replace(servers.password, password),
            )
        )
    assert "s3cret" not in str(raised.value)
    with pytest.raises(LibraryError, match="Cannot use the store") as raised:
        ObjectStore(replace(cluster_settings, s3_secret_key=password)).write_marker()
    assert "s3cret" not in str(raised.value)


def test_incomplete_cluster_settings_are_rejected():
    with pytest.raises(SettingsError, match="also needs HUMDEX_CATALOGUE_URL, HUMDEX_STORE_URL"):
        Settings(shards=2)


def test_a_single_host_imports_no_cluster_code(tmp_path):
    script = (
        "import sys, humdex_services.api.app as api, humdex_services.settings as settings\n"
        "api.create_app(settings.Settings.from_env())\n"
        "from humdex_services import up, worker\n"
        "import humdex_services.ingestion.service, humdex_services.indexing.service\n"
        "import humdex_services.query.service\n"
        "print(sorted({'psycopg', 'obstore', 'humdex_services.cluster'} & set(sys.modules)))"
    )
    env = build_environment(library=tmp_path, redis_url=build_unused_redis_url())
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True, timeout=60) == "[]\n"


def test_the_grpc_port_of_the_store_requires_a_client_certificate(servers):
    """Compose exposes it with the S3 port. A gRPC server that admits a client answers its HTTP/2 preface."""
    with socket.create_connection(("127.0.0.1", servers.ports["s3.port.grpc"]), timeout=10) as connection:
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        with suppress(ConnectionResetError):
            assert connection.recv(100) == b""


def test_postgres_defers_a_later_version_of_a_song(cluster_settings):
    with closing(open_connections(cluster_settings)) as connections:
        store = connections.durable
        with connections.catalogue.begin_transaction() as transaction:
            for job_id, external_id in (("older", "track-1"), ("newer", "track-1"), ("other", "track-2")):
                store.insert_job_if_absent(
                    transaction.connection, job_id, "song", {"external_id": external_id}
                )
        claimed = [row.id for lease in "abc" for row in store.claim_jobs("ingestion", lease, limit=1)]
    assert claimed == ["older", "other"]
