"""A request that gets no pooled connection gets 503 with Retry-After."""

from contextlib import ExitStack, suppress
from functools import partial

import pytest
from redis.exceptions import MaxConnectionsError
from services.stack import ServerStack
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from humdex_services.api import app as app_module


@pytest.fixture
def api(tmp_path, monkeypatch):
    """Yield the connections of an application in this process, and a function that submits a job to it."""
    created = []
    jobs_class = app_module.JobManager

    def create_jobs(connections):
        created.extend([connections, jobs_class(connections)])
        return created[-1]

    monkeypatch.setattr(app_module, "JobManager", create_jobs)
    with ServerStack(tmp_path, services=["redis"]) as stack:
        client = app_module.create_app(stack.settings).test_client()
        connections, jobs = created
        yield connections, partial(client.post, "/v1/check", headers=stack.auth)
        jobs.close()


def assert_unavailable(response):
    assert (response.status_code, response.json["error"]["code"]) == (503, "unavailable")
    assert response.headers["Retry-After"]


def test_an_exhausted_catalogue_pool_gives_503(api):
    connections, submit_job = api
    with ExitStack() as borrowed:
        pool = borrowed.enter_context(connections.catalogue.open_connection()).engine.pool
        pool._timeout = 0.01
        with suppress(PoolTimeoutError):
            while True:
                borrowed.callback(pool.connect().close)
        assert_unavailable(submit_job())
    assert submit_job().status_code == 202


def test_an_exhausted_redis_pool_gives_503(api):
    connections, submit_job = api
    with ExitStack() as borrowed, connections.broker.use_redis() as redis:
        pool = redis.connection_pool
        pool.max_connections = 4
        with suppress(MaxConnectionsError):
            while True:
                borrowed.callback(pool.release, pool.get_connection())
        assert_unavailable(submit_job())
    assert submit_job().status_code == 202
