"""Run by `test_full_disk.py`, in a mount namespace. The library and TMPDIR share a small tmpfs."""

import subprocess

import pytest
import requests
from click.testing import CliRunner
from redis import Redis
from services.stack import ServerStack, enable_append_only_file, wait_until

from humdex.demo.hum import synthesize_demo_hum
from humdex_client.main import cli
from humdex_services.supervisor import Command

_, HUM = synthesize_demo_hum()


def test_writes_fail_while_the_disk_is_full_and_resume_afterwards(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    (tmp_path / "hum.wav").write_bytes(HUM)
    options = {"extra_environment": {"TMPDIR": str(disk)}, "api_processes": 1, "query_deadline_s": 600}
    with (
        ServerStack(disk, services=["redis", "api"], demo=True, command_class=Command, **options) as stack,
        Redis.from_url(stack.settings.redis_url) as redis,
    ):

        def send_request(method, path, headers=stack.auth, **options):
            return requests.request(method, stack.url + path, headers=headers, timeout=30, **options)

        def assert_full(method, path, **options):
            response = send_request(method, path, **options)
            assert response.status_code == 507, (method, path, response.text)
            assert response.json()["error"]["code"] == "disk_full"
            assert "disk is full" in response.text
            assert str(disk) not in response.text

        def assert_only_reads_work():
            assert_full("GET", "/healthz")
            assert_full("GET", f"{query_path}?wait=0.01")
            assert_full("POST", "/v1/queries", files={"audio": HUM}, headers=stack.search_auth)
            assert_full("POST", f"{song_path}/hums", files={"audio": HUM})
            for content in (HUM, bytes(30 * 2**20)):
                assert_full("POST", "/v1/songs", files={"audio": content})
            for path in ("/v1/check", "/v1/reindex"):
                assert_full("POST", path)
            assert_full("PATCH", song_path, json={"title": "No room"})
            assert_full("DELETE", song_path)
            for path in (
                "/",
                "/v1/server",
                "/v1/songs",
                "/v1/stats",
                "/metrics",
                song_path,
                f"{song_path}/clip",
                query_path,
            ):
                assert send_request("GET", path, headers=stack.search_auth).status_code == 200, path
            for command in ("search", "add"):
                arguments = [command, str(tmp_path / "hum.wav"), "--server", stack.url]
                result = CliRunner().invoke(cli, arguments, env={"HUMDEX_TOKEN": stack.token})
                assert result.exit_code == 1
                assert "The server's disk is full." in result.stderr

        enable_append_only_file(redis)
        song_path = f"/v1/songs/{send_request('GET', '/v1/songs').json()['songs'][0]['id']}"
        query_path = send_request("POST", "/v1/queries", files={"audio": HUM}).headers["Location"]
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(16 * 2**20))
        assert_only_reads_work()

        # Redis notices only once it needs a new block.
        if redis.info("persistence")["aof_last_write_status"] == "ok":
            redis.set("filler", bytes(2**17))
        wait_until(lambda: redis.info("persistence")["aof_last_write_status"] == "err")
        assert_only_reads_work()
        assert_full("DELETE", query_path)

        (disk / "filler").unlink()
        wait_until(lambda: send_request("GET", "/healthz").ok)
        assert send_request("POST", "/v1/songs", files={"audio": HUM}).status_code == 202
        assert send_request("DELETE", song_path).ok
        assert "Traceback" not in stack.get_log("api")
        assert "SIGBUS" not in stack.get_log("api")
