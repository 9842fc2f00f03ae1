"""Two shards on a real PostgreSQL and a real S3 server. No two services share a directory."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import get_args

import numpy as np
import pytest
from filelock import FileLock
from services.cluster import ClusterStack
from services.stack import build_environment, run_program, wait_until
from sqlalchemy import select
from support import app_checks, pruning_checks
from support.index_files import zero_frames

from humdex.audio.decode import read_mono
from humdex.audio.wav import encode_wav
from humdex.catalogue.schema import lines
from humdex.catalogue.shards import Shard
from humdex.demo.hum import synthesize_demo_hum
from humdex.index.frames import to_frames
from humdex.match.passes import PassRequest
from humdex.pitch.hum import track_hum
from humdex.results import Method
from humdex_client import RemoteLibrary
from humdex_services.celery_app import create_app
from humdex_services.cluster.library_transfer import move_library
from humdex_services.cluster.messages import encode_arrays
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.connections import open_catalogue
from humdex_services.settings import Settings

RINGTONE = b"Zigzag:d=8,o=5,b=110:c,g,d,a,e,b,4f#,c#,g#,d#,4a#,f,c6,g,4e,c"
TITLE, HUM = synthesize_demo_hum()
REVERSED_HUM = encode_wav(read_mono(HUM, 16000, max_s=60)[::-1].copy(), 16000)
SILENCE = encode_wav(np.zeros(40000, np.float32), 8000)


@pytest.fixture(scope="module")
def cluster(servers, embedded_library, tmp_path_factory):
    storage_settings = servers.create_library()
    move_library(Settings(library=embedded_library.folder, **storage_settings), to_cluster=True)
    process_counts = {f"{name}_processes": 1 for name in ("api", "ingestion", "query", "shard")}
    directory = tmp_path_factory.mktemp("cluster")
    with ClusterStack(
        directory, replica=True, shards=2, shard_wait_s=6, **process_counts, **storage_settings
    ) as cluster_stack:
        wait_until(lambda: not search_cluster(cluster_stack, HUM)["partial"])
        yield cluster_stack
        assert servers.password not in cluster_stack.get_log()


def search_cluster(cluster, *takes, **options):
    job = cluster.run_job("/v1/queries", files=[("audio", take) for take in takes], data=options)
    assert job["state"] == "succeeded", job
    return job["result"]


def get_build_lock_path(cluster):
    """Return the lock of shard 1's index build. While it is held, no snapshot is published."""
    return cluster.library.parent / "indexing/server/building/shard-1-of-2/index/.lock"


@contextmanager
def suspend_service(cluster, service):
    group_id = os.getpgid(cluster.get_pid(service))
    os.killpg(group_id, signal.SIGSTOP)
    try:
        yield
    finally:
        os.killpg(group_id, signal.SIGCONT)


@pytest.mark.parametrize(
    ("takes", "options"),
    [
        *(([HUM], {"method": method}) for method in get_args(Method)),
        ([HUM, REVERSED_HUM], {}),
        ([HUM], {"hint": TITLE}),
        ([SILENCE], {}),
    ],
)
def test_two_shards_rank_like_one_index(cluster, embedded_library, takes, options):
    result, expected = search_cluster(cluster, *takes, **options), embedded_library.search(takes, **options)
    assert (result["status"], result["partial"]) == (expected.status, False)
    assert [match["id"] for match in result["results"][:1]] == [match.id for match in expected.results[:1]]
    for match, expected_match in zip(result["results"][:1], expected.results, strict=False):
        assert match["confidence"] == pytest.approx(expected_match.confidence, abs=0.03)


def test_two_shards_return_the_same_overlay_as_one_index(cluster, embedded_library):
    [result], [expected] = (
        search_cluster(cluster, HUM, top=1, overlays="true")["overlays"],
        embedded_library.search(HUM, top=1, overlays=True).overlays,
    )
    assert result["hum"] == pytest.approx(expected.hum, abs=0.01)


def test_an_unreadable_take_is_bad_input(cluster):
    job = cluster.run_job("/v1/queries", files=[("audio", HUM), ("audio", b"words")])
    assert job["error"]["code"] == "bad_input"
    assert job["error"]["message"].startswith("take 2: ")


def test_a_song_is_searchable_after_its_job_and_deleted_with_its_objects(cluster):
    store = ObjectStore(cluster.settings)
    title = "".join(map(chr, np.random.default_rng(0).integers(0xAC00, 0xD7A3, 500)))
    job = cluster.run_job(
        "/v1/songs", files={"audio": ("50% ü.wav", REVERSED_HUM)}, data={"kind": "hum", "title": title}
    )
    [added] = job["result"]["results"]
    assert search_cluster(cluster, REVERSED_HUM)["results"][0]["id"] == added["id"]
    assert [b"".join(store.read_object(name)) for name in store.get_object_ages_s("uploads")] == [
        REVERSED_HUM
    ]
    assert (
        cluster.run_job(f"/v1/songs/{added['id']}/hums", files={"audio": REVERSED_HUM})["state"]
        == "succeeded"
    )
    cluster.request_json("DELETE", f"/v1/songs/{added['id']}")
    assert added["id"] not in [match["id"] for match in search_cluster(cluster, REVERSED_HUM)["results"]]
    assert store.get_object_ages_s("uploads") == store.get_object_ages_s("hums") == {}


def test_external_ids_work_on_postgresql(cluster, music_directory):
    with RemoteLibrary(cluster.url, cluster.token) as library:
        for song_id in app_checks.check_external_id_identifies_and_updates_one_song(library, music_directory):
            library.remove(song_id)


def test_maintenance_and_listing_work_on_postgresql(cluster, embedded_library, servers):
    stats = cluster.run_job("/v1/reindex")["result"]
    assert (stats["songs"], stats["index_segments"]) == (embedded_library.stats().songs, 2)
    assert servers.password not in json.dumps(stats)
    report = cluster.run_job("/v1/check")["result"]
    assert report["problems"] == report["repairs"] == []
    assert [song["id"] for song in cluster.request_json("GET", "/v1/songs")["songs"]] == [
        song.id for song in embedded_library.songs()
    ]
    assert cluster.request_json("GET", "/v1/songs", params={"filter": "%\0_", "offset": 2**31})["songs"] == []
    assert cluster.request_json("GET", "/v1/jobs", params={"offset": 2**31})["jobs"] == []


def test_a_removed_song_does_not_compete_while_the_shards_still_index_it(cluster):
    expected = search_cluster(cluster, HUM, top=1)["results"]
    job = cluster.run_job("/v1/songs", files={"audio": HUM}, data={"kind": "hum", "title": "Rival"})
    [competitor] = job["result"]["results"]
    assert search_cluster(cluster, HUM, top=1)["results"] != expected
    with FileLock(get_build_lock_path(cluster)):
        cluster.request_json("DELETE", f"/v1/songs/{competitor['id']}")
        result = search_cluster(cluster, HUM, top=1)
    assert (result["status"], result["results"][0]["id"]) == ("match", expected[0]["id"])


def test_a_pruned_song_leaves_the_shards_and_returns_with_its_file(cluster, music_directory):
    with RemoteLibrary(cluster.url, cluster.token) as library:
        song = pruning_checks.prune_labelled_song(library, music_directory)
        assert song.id not in pruning_checks.search_ids(library, 1)
        (music_directory.path / "B/one.mp3.tmp").rename(music_directory.path / "B/one.mp3")
        returned, *_ = library.sync(music_directory.path).changes
        assert (returned.status, returned.id) == ("returned", song.id)
        pruning_checks.assert_restored(library, song)
        library.forget(music_directory.path)
        for added in library.songs():
            if added.title in ("Mine", "other"):
                library.remove(added.id)


def test_a_check_makes_the_shards_replace_their_damaged_copies(cluster):
    cluster.run_job("/v1/reindex")
    search_cluster(cluster, HUM)
    for manifest in cluster.library.parent.glob("*/server/shards/*/index/manifest.json"):
        with FileLock(manifest.with_name(".lock")):
            zero_frames(manifest.parent)
    cluster.run_job("/v1/check")
    assert {search_cluster(cluster, HUM)["results"][0]["title"] for _ in range(4)} == {TITLE}


@pytest.mark.parametrize("server_name", ["postgres", "weed"])
def test_song_jobs_resume_after_a_storage_outage(cluster, servers, server_name):
    retry_count = cluster.get_log().count("Waiting to try again")
    with FileLock(get_build_lock_path(cluster)):
        stored_job = cluster.request_json(
            "POST", "/v1/songs", files={"audio": (f"{server_name}.rtttl", RINGTONE)}
        )
        wait_until(lambda: cluster.request_json("GET", f"/v1/jobs/{stored_job['id']}")["progress"] > 0.5)
        assert cluster.request_json("GET", f"/v1/jobs/{stored_job['id']}?wait=1")["state"] == "running"
        with suspend_service(cluster, "ingestion"):
            queued_job = cluster.request_json(
                "POST", "/v1/songs", files={"audio": (f"{server_name} 2.rtttl", RINGTONE + b",d")}
            )
            servers.stop(server_name)
    try:
        wait_until(lambda: cluster.get_log().count("Waiting to try again") > retry_count)
    finally:
        servers.start(server_name)
    for job in (stored_job, queued_job):
        finished_job = cluster.request_json("GET", f"/v1/jobs/{job['id']}?wait=30")
        assert finished_job["state"] == "succeeded", finished_job
        cluster.request_json("DELETE", f"/v1/songs/{finished_job['result']['results'][0]['id']}")


def test_a_shard_rejects_a_task_of_a_finished_query(cluster):
    job_id = cluster.run_job("/v1/queries", files={"audio": HUM})["id"]
    hum = to_frames(track_hum(read_mono(HUM, 8000, max_s=60)))
    message = {
        "id": job_id,
        "hum": encode_arrays(hum),
        "pass": PassRequest("first", 5)._asdict(),
        "path_frames": 0,
    }
    results, task_id = create_app(cluster.settings, store_results=True).backend, "0" * 32
    with closing(Broker(cluster.settings)) as broker:
        broker.send_shard_task(cluster.settings.shard_names[1], task_id, message)
    wait_until(lambda: results.get_task_meta(task_id)["status"] != "PENDING")
    assert "has ended" in str(results.get_task_meta(task_id)["result"])


def test_killing_a_replica_loses_no_query(cluster):
    with ThreadPoolExecutor(3) as threads:
        futures = [threads.submit(search_cluster, cluster, HUM) for _ in range(24)]
        futures[5].result()
        cluster.kill("replica")
    assert {(future.result()["status"], future.result()["partial"]) for future in futures} == {
        ("match", False)
    }


def test_a_missing_shard_gives_a_partial_unsure_result(cluster, tmp_path):
    """Kills the shard without the song, so the remaining shard alone would report a match."""
    with closing(open_catalogue(cluster.settings)) as catalogue, catalogue.open_connection() as connection:
        first_shard_line_ids = connection.scalars(
            select(lines.c.id).where(Shard(1, 2).build_line_filter())
        ).all()
        is_in_first = connection.scalar(select(lines.c.id).order_by(lines.c.id)) in first_shard_line_ids
    cluster.kill("replica", "shard-2-of-2" if is_in_first else "shard-1-of-2")
    result = search_cluster(cluster, HUM)
    assert (result["status"], result["partial"], result["results"][0]["title"]) == ("unsure", True, TITLE)
    (tmp_path / "hum.wav").write_bytes(HUM)
    output = run_program(
        "humdex", "search", tmp_path / "hum.wav", env=build_environment(server=cluster.url)
    ).stdout
    assert "Partial result" in output
    assert "Match" not in output
    cluster.kill(*cluster.settings.shard_names)
    result = search_cluster(cluster, HUM)
    assert (result["status"], result["partial"], result["results"]) == ("unsure", True, [])
    assert search_cluster(cluster, SILENCE)["status"] == "no_melody"
