"""`humdex-server up` and `health`, with every service in a new interpreter."""

import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests
from services.stack import (
    ServerStack,
    allocate_ports,
    assert_finds_demo_tune,
    build_environment,
    run_program,
    wait_until,
)

from humdex_services.credentials import add_secrets, load_secret
from humdex_services.health import check_service
from humdex_services.settings import SERVICE_NAMES, Settings
from humdex_services.up import SERVER_COMMAND

SINGLE_PROCESS_VARIABLES = {f"HUMDEX_{name}_PROCESSES": "1" for name in ("API", "INGESTION", "QUERY")}


def list_session_processes(session_id):
    """Return the command line of each live process in the session `session_id`, by pid."""
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,stat=,args="], text=True)
    command_lines = {}
    for pid, state, arguments in (line.split(None, 2) for line in listing.splitlines()):
        with suppress(OSError):
            if not state.startswith("Z") and os.getsid(int(pid)) == session_id:
                command_lines[int(pid)] = arguments
    return command_lines


@contextmanager
def run_up(directory, env):
    """Yield the process of `up` once it is ready. Its output goes to `directory`/up.log."""
    output = directory / "up.log"
    with output.open("w") as log:
        command = [*SERVER_COMMAND, "up"]
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
    # Terminates `up` even if pytest is killed.
    watchdog = subprocess.Popen(
        ["sh", "-c", f"read _; kill {process.pid}"], stdin=subprocess.PIPE, process_group=0
    )
    try:
        wait_until(lambda: "humdex is ready" in output.read_text() or process.poll() is not None, 240)
        assert process.poll() is None, output.read_text()
        yield process
    finally:
        with watchdog:
            watchdog.kill()
        process.terminate()
        process.wait(30)
        print(output.read_text())


@contextmanager
def occupy_flower_port():
    with ExitStack() as listeners:
        with suppress(OSError):  # The port is already in use.
            listeners.enter_context(socket.create_server((Settings.flower_host, Settings.flower_port)))
        yield


@pytest.fixture
def env(tmp_path):
    return build_environment(library=tmp_path / "my tunes", **allocate_ports())


def test_up_serves_restarts_a_worker_logs_no_secret_and_stops_on_sigint(tmp_path, env):
    del env["HUMDEX_REDIS_PORT"], env["HUMDEX_FLOWER_PORT"]
    with occupy_flower_port(), run_up(tmp_path, env) as up:
        url = f"http://127.0.0.1:{env['HUMDEX_PORT']}"
        token = run_program("humdex-server", "token", env=env).stdout.strip()
        assert_finds_demo_tune(url, token, tmp_path)
        [link_token] = re.findall(rf"{url}/#token=(\w+)", (tmp_path / "up.log").read_text())
        response = requests.get(
            f"{url}/v1/server", headers={"Authorization": f"Bearer {link_token}"}, timeout=30
        )
        assert response.json()["access"] == "search"
        assert run_program("humdex-server", "health", env=env).stdout.split() == [
            word for service in SERVICE_NAMES for word in (f"{service}:", "ok")
        ]

        second_up = run_program("humdex-server", "up", env=env)
        assert (second_up.returncode, "already running" in second_up.stderr) == (1, True)

        processes = list_session_processes(up.pid)
        worker_pid = int(subprocess.check_output(["pgrep", "-P", str(up.pid), "-f", "query$"]))
        os.kill(worker_pid, signal.SIGKILL)
        wait_until(lambda: "signal 9; restarting" in (tmp_path / "up.log").read_text())
        wait_until(lambda: check_service("query", Settings.from_env(add_secrets(env)), timeout_s=0.5) is None)
        assert run_program("humdex-server", "health", "query", env=env).returncode == 0
        assert_finds_demo_tune(url, token, tmp_path, add=False)

        query_audio_file = tmp_path / "my tunes/server/hums/waiting"
        query_audio_file.touch()
        up.send_signal(signal.SIGINT)
        assert up.wait(30) == 0
        assert not query_audio_file.exists()
        assert not (tmp_path / "my tunes/catalogue.sqlite-wal").exists()
        assert list_session_processes(up.pid) == {}

    output = (tmp_path / "up.log").read_text()
    assert url in output
    for noise in ("Traceback", "Redis is starting", "bye bye", "superuser"):
        assert noise not in output
    for name in ("token", "search_token", "flower_password", "redis_password"):
        secret = load_secret(Settings.from_env(env), name)
        assert secret not in output.replace(f"/#token={link_token}", "") + "".join(processes.values())
    assert link_token == load_secret(Settings.from_env(env), "search_token")


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_up_leaves_nothing_running(tmp_path, env, stop_signal):
    with run_up(tmp_path, env | SINGLE_PROCESS_VARIABLES) as up:
        assert len(list_session_processes(up.pid)) > len(SERVICE_NAMES)
        up.send_signal(stop_signal)
        up.wait(30)
        wait_until(lambda: not list_session_processes(up.pid), 20)


def test_up_uses_an_external_redis(tmp_path, env):
    with ServerStack(tmp_path, services=["redis"]) as redis_stack:
        env["HUMDEX_REDIS_URL"] = redis_stack.settings.redis_url
        old_log = tmp_path / "my tunes/server/redis/appendonlydir/appendonly.aof.1.incr.aof"
        old_log.parent.mkdir(parents=True)
        old_log.touch()
        with run_up(tmp_path, env | SINGLE_PROCESS_VARIABLES) as up:
            assert not any("redis-server" in line for line in list_session_processes(up.pid).values())
            wait_until(lambda: redis_stack.check_health("query") is None)
        assert redis_stack.check_health("redis") is None
        assert not old_log.exists()


def test_up_reports_an_unreachable_redis_without_its_password(env):
    env["HUMDEX_REDIS_URL"] = f"redis://:hunter2@127.0.0.1:{env['HUMDEX_REDIS_PORT']}"
    process = run_program("humdex-server", "up", env=env)
    assert process.returncode == 1
    assert "HUMDEX_REDIS_URL" in process.stderr
    assert "hunter2" not in process.stderr


def test_up_reports_a_port_in_use(env):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        process = run_program("humdex-server", "up", "--port", port, env=env)
    assert process.returncode == 1
    assert f"port {port}: Address already in use" in process.stderr


def test_up_binds_its_ports_before_it_starts_any_service(env):
    """Otherwise a server that starts concurrently could choose the same ports."""
    with subprocess.Popen([*SERVER_COMMAND, "up"], env=env, stderr=subprocess.PIPE, text=True) as up:
        try:
            assert up.stderr.readline().startswith("Starting.")
            for name in ("HUMDEX_PORT", "HUMDEX_FLOWER_PORT"):
                with pytest.raises(OSError, match="already in use"):
                    socket.create_server(("127.0.0.1", int(env[name]))).close()
        finally:
            up.terminate()


def test_health_fails_when_nothing_runs(env):
    process = run_program("humdex-server", "health", env=env)
    assert process.returncode == 1
    assert [line.partition(":")[0] for line in process.stdout.splitlines()] == list(SERVICE_NAMES)
    assert ": ok" not in process.stdout
