"""The broker's message counts and queue limits, against a real Redis."""

from contextlib import closing

import pytest
from services.stack import ServerStack

from humdex_services.celery_app import create_app
from humdex_services.jobs import broker as broker_module
from humdex_services.jobs.broker import Broker


@pytest.fixture
def redis_stack(tmp_path):
    with ServerStack(tmp_path, services=["redis"]) as stack:
        yield stack


@pytest.fixture
def broker(redis_stack):
    with closing(Broker(redis_stack.settings)) as broker:
        yield broker


def test_message_count_includes_both_priorities(broker):
    broker.send_task("query", "owner's id")
    broker.send_task("query", "guest's id", low_priority=True)
    assert broker.count_queued_messages("query") == 2


def test_indexing_requests_share_one_message(broker):
    for _ in range(3):
        broker.request_indexing()
    assert broker.count_queued_messages("indexing") == 1


def test_message_count_works_after_redis_restarts(redis_stack, broker):
    broker.request_indexing()
    redis_stack.start("redis")
    assert broker.count_queued_messages("indexing") == 0


def test_full_shard_queue_drops_its_oldest_messages(redis_stack, broker, monkeypatch):
    monkeypatch.setattr(broker_module, "_MAX_SHARD_MESSAGES", 2)
    for task_id in "abcd":
        broker.send_shard_task("shard-1", task_id, {})
    with create_app(redis_stack.settings, fail_fast=True) as app, app.connection_for_read() as connection:
        messages = iter(lambda: connection.default_channel.basic_get("shard-1", no_ack=True), None)
        assert [message.headers["id"] for message in messages] == ["c", "d"]
