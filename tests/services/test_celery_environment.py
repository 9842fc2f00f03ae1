"""Variables meant for another Celery application have no effect."""

from contextlib import closing

import pytest
from redis import Redis
from services.stack import ServerStack, run_program

from humdex_services.celery_app import create_app
from humdex_services.jobs.broker import Broker
from humdex_services.supervisor import Command

URL_VARIABLES = (
    *("CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL", "CELERY_RESULT_BACKEND"),
    *("BROKER_URL", "RESULT_BACKEND"),
)
MODULE_VARIABLES = (
    *("CELERY_CONFIG_MODULE", "CELERY_LOADER", "CONFIG_MODULE", "LOADER", "APP", "DJANGO_SETTINGS_MODULE"),
)


@pytest.fixture
def redis_stack(tmp_path):
    with ServerStack(tmp_path, services=["redis"]) as stack:
        yield stack


@pytest.fixture
def other_url(redis_stack):
    """Another application's database."""
    return redis_stack.settings.redis_url.removesuffix("/0") + "/1"


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "CELERY_BROKER_WRITE_URL"])
def test_messages_go_to_the_configured_redis(redis_stack, other_url, monkeypatch, name):
    monkeypatch.setenv(name, other_url)
    with closing(Broker(redis_stack.settings)) as broker:
        broker.send_task("indexing")
        assert broker.count_queued_messages("indexing") == 1


def test_results_go_to_the_configured_redis(redis_stack, other_url, monkeypatch):
    monkeypatch.setenv("CELERY_RESULT_BACKEND", other_url)
    with create_app(redis_stack.settings, store_results=True) as app:
        app.backend.store_result("task", 1, "SUCCESS")
    with Redis.from_url(redis_stack.settings.redis_url) as redis:
        assert redis.exists("celery-task-meta-task")


def test_a_worker_flower_and_the_health_check_use_the_configured_redis(redis_stack, other_url, tmp_path):
    env = dict.fromkeys(URL_VARIABLES, other_url) | dict.fromkeys(MODULE_VARIABLES, "other_application")
    options = {"redis_url": redis_stack.settings.redis_url, "ingestion_processes": 1}
    with ServerStack(
        tmp_path, services=["ingestion", "flower"], extra_environment=env, command_class=Command, **options
    ) as stack:
        assert (
            run_program("humdex-server", "health", "ingestion", env=stack.environment).stdout
            == "ingestion: ok\n"
        )
    with Redis.from_url(other_url) as redis:
        assert redis.keys() == []
