"""Redis writes nothing to disk, and deletes the files that earlier versions had it write."""

import io
import shutil
from contextlib import closing

import pytest
from redis import Redis
from services.stack import ServerStack, enable_append_only_file

from humdex_services.connection_factory import open_connections


def test_query_result_is_not_written_to_disk(tmp_path):
    with (
        ServerStack(tmp_path, services=["redis"]) as stack,
        closing(open_connections(stack.settings)) as connections,
    ):
        job = connections.queries.submit_query(io.BytesIO(b"audio"))
        connections.queries.mark_succeeded(job.id, {"pitch": [61.25]})
        assert connections.queries.find_job(job.id).result == {"pitch": [61.25]}
        stack.stop("redis")
    assert list((stack.library / "server/redis").iterdir()) == []


@pytest.mark.parametrize("subdirectory", [".", "damaged"])
def test_append_only_files_of_an_earlier_version_are_deleted(tmp_path, subdirectory):
    with (
        ServerStack(tmp_path, services=["redis"]) as stack,
        Redis.from_url(stack.settings.redis_url) as redis,
    ):
        redis.set("humdex:rate:queries:192.0.2.1", 1)
        enable_append_only_file(redis)
        stack.stop("redis")
        directory = stack.library / "server/redis"
        (directory / subdirectory).mkdir(exist_ok=True)
        shutil.move(directory / "appendonlydir", directory / subdirectory / "appendonlydir")
        (unrelated_file := directory / "notes.txt").touch()
        stack.start("redis")
        assert [path for path in directory.rglob("*") if path.is_file()] == [unrelated_file]
        assert redis.keys() == []
