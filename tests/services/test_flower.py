"""Flower, monitoring a real server."""

import pytest
import requests
from services.stack import ServerStack, assert_finds_demo_tune, wait_until

from humdex_services.celery_app import TASK_NAME_BY_ROLE
from humdex_services.monitor import FLOWER_USER
from humdex_services.settings import SERVICE_NAMES, WORKER_ROLES


@pytest.fixture(scope="module")
def flower_stack(tmp_path_factory):
    directory = tmp_path_factory.mktemp("flower")
    with ServerStack(directory, services=SERVICE_NAMES) as stack:
        assert_finds_demo_tune(stack.url, stack.token, directory)
        yield stack


def request_flower(stack, path):
    credentials = (FLOWER_USER, stack.settings.flower_password)
    response = requests.get(stack.flower_url + path, auth=credentials, timeout=30)
    response.raise_for_status()
    return response


@pytest.mark.parametrize("path", ["/", "/tasks", "/broker", "/api/workers", "/metrics"])
@pytest.mark.parametrize("credentials", [None, (FLOWER_USER, ""), (FLOWER_USER, "humdex")])
def test_flower_requires_its_credentials(flower_stack, path, credentials):
    assert requests.get(flower_stack.flower_url + path, auth=credentials, timeout=30).status_code == 401


def test_flower_shows_each_queue_with_its_worker_and_tasks(flower_stack):
    def get_roles(names):
        return {role for role in WORKER_ROLES for name in names if name.startswith(role)}

    def get_tasks_by_role():
        tasks = request_flower(flower_stack, "/api/tasks").json().values()
        return {task["worker"].partition("@")[0]: task["name"] for task in tasks}

    # Without `refresh=1`, as when a user opens the page.
    wait_until(lambda: get_roles(request_flower(flower_stack, "/api/workers").json()) == set(WORKER_ROLES))
    # Flower requests a worker's queues separately, so they may arrive one inspection later.
    wait_until(lambda: all(role in request_flower(flower_stack, "/broker").text for role in WORKER_ROLES), 30)
    wait_until(lambda: get_tasks_by_role() == TASK_NAME_BY_ROLE, 30)


def test_flower_serves_metrics_with_credentials(flower_stack):
    assert "flower_worker_online" in request_flower(flower_stack, "/metrics").text


def test_flower_shows_no_secret(flower_stack):
    workers = request_flower(flower_stack, "/api/workers?refresh=1")
    pages = [
        workers.text,
        request_flower(flower_stack, "/broker").text,
        request_flower(flower_stack, "/api/tasks").text,
    ]
    pages += [request_flower(flower_stack, f"/worker/{name}").text for name in workers.json()]
    secrets = [file.read_text().strip() for file in (flower_stack.library / "server/secrets").iterdir()]
    assert [secret for secret in secrets if secret in "".join(pages)] == []
