"""Starting services under `spawn`, checking their health, and stopping them."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from services.stack import ServerStack, assert_finds_demo_tune, run_program, wait_until

from humdex.demo.hum import synthesize_demo_hum
from humdex_services.settings import WORKER_ROLES
from humdex_services.supervisor import Command

# The default start method on macOS.
SPAWN_SCRIPT = (
    "import billiard; billiard.set_start_method('spawn'); from humdex_services.main import main; main()"
)


@pytest.fixture(scope="module")
def spawn_stack(private_environment, tmp_path_factory):
    stack = ServerStack(tmp_path_factory.mktemp("spawn"), ingestion_processes=1, query_processes=1)
    commands = stack.supervisor.commands
    for role in WORKER_ROLES:
        commands[role] = Command([sys.executable, "-c", SPAWN_SCRIPT, role], commands[role].environment)
    with stack:
        yield stack


def submit_query(stack):
    response = requests.post(
        f"{stack.url}/v1/queries", files={"audio": synthesize_demo_hum()[1]}, headers=stack.auth, timeout=30
    )
    return response.json()["id"]


def list_query_audio_files(stack):
    return list(stack.library.glob("server/hums/*"))


def test_spawned_workers_add_index_and_search(spawn_stack, tmp_path):
    assert_finds_demo_tune(spawn_stack.url, spawn_stack.token, tmp_path)
    assert "Traceback" not in spawn_stack.get_log()


@pytest.mark.parametrize(
    ("service", "unneeded_modules"), [("api", {"redis", "celery"}), ("redis", {"celery"}), ("query", set())]
)
def test_a_health_check_imports_only_what_it_needs(stack, service, unneeded_modules):
    process = run_program(
        "humdex-server", "health", service, env=stack.environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert process.stdout == f"{service}: ok\n"
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "click" in imported_modules
    assert not imported_modules & {"numpy", "sqlalchemy", "flask", *unneeded_modules}


def test_a_suspended_service_fails_its_health_check(spawn_stack):
    group_ids = {name: os.getpgid(spawn_stack.get_pid(name)) for name in ("api", "indexing", "redis")}
    with ThreadPoolExecutor() as threads:
        try:
            for name in ("api", "indexing"):
                os.killpg(group_ids[name], signal.SIGSTOP)
            api_check = threads.submit(spawn_stack.check_health, "api")
            assert spawn_stack.check_health("indexing") == "the worker does not answer"
            os.killpg(group_ids["redis"], signal.SIGSTOP)
            assert "Timeout" in spawn_stack.check_health("redis")
            assert api_check.result() == "timed out"
        finally:
            for group_id in group_ids.values():
                os.killpg(group_id, signal.SIGCONT)
    wait_until(lambda: not any(map(spawn_stack.check_health, [*group_ids, "query"])))


def test_a_query_survives_an_api_restart(spawn_stack):
    os.kill(spawn_stack.get_pid("query"), signal.SIGSTOP)
    try:
        job_id = submit_query(spawn_stack)
        spawn_stack.stop("api")
    finally:
        os.kill(spawn_stack.get_pid("query"), signal.SIGCONT)
    spawn_stack.start("api")
    response = requests.get(
        f"{spawn_stack.url}/v1/jobs/{job_id}?wait=30", headers=spawn_stack.auth, timeout=60
    )
    assert response.json()["state"] == "succeeded"


def test_a_standalone_api_deletes_query_audio_on_exit(tmp_path):
    with ServerStack(tmp_path, services=["redis", "api"]) as stack:
        submit_query(stack)
        assert list_query_audio_files(stack)
        stack.stop("api")
        assert not list_query_audio_files(stack)


def test_the_last_query_worker_deletes_query_audio_and_checkpoints_on_exit(spawn_stack):
    """Last in this file, since it stops the shared services."""
    spawn_stack.stop("api")
    (spawn_stack.library / "server/hums").mkdir(exist_ok=True)
    (spawn_stack.library / "server/hums/waiting").touch()
    spawn_stack.stop("ingestion", "indexing")
    spawn_stack.stop("query")
    assert not list_query_audio_files(spawn_stack)
    assert not (spawn_stack.library / "catalogue.sqlite-wal").exists()
