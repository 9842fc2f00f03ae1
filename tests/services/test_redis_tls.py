"""Every client of a rediss:// URL verifies the certificate and the host name, against a real TLS Redis."""

import asyncio
import os
import subprocess
from contextlib import closing

import pytest
from flower.utils.broker import Broker as FlowerBroker
from kombu.exceptions import OperationalError
from redis import RedisError
from services.stack import ServerStack, allocate_ports, wait_until

from humdex_services.celery_app import create_app
from humdex_services.health import check_service
from humdex_services.jobs.broker import Broker
from humdex_services.jobs.status import RedisUnavailableError
from humdex_services.redis_server import find_redis_executable
from humdex_services.settings import Settings
from humdex_services.supervisor import Command, Supervisor


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Yield the port and the path of a self-signed certificate, which names 127.0.0.1 but not localhost."""
    directory, port = tmp_path_factory.mktemp("tls"), allocate_ports()["redis_port"]
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    arguments = [
        *(
            find_redis_executable(),
            "--bind",
            "127.0.0.1",
            "--port",
            "0",
            "--tls-port",
            str(port),
            "--save",
            "",
        ),
        *("--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"),
    ]
    with Supervisor({"redis": Command(arguments, os.environ)}, lambda *_: None) as supervisor:
        supervisor.start("redis")
        settings = Settings(redis_url=f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
        wait_until(lambda: check_service("redis", settings) is None)
        yield port, certificate


def use_own_client(settings):
    with closing(Broker(settings)) as broker:
        return broker.count_queued_messages("query") == 0


def use_kombu(settings):
    with create_app(settings, fail_fast=True) as app, app.connection_for_write() as connection:
        return connection.channel().client.ping()


def use_result_backend(settings):
    with create_app(settings, store_results=True) as app:
        return app.backend.client.ping()


def use_flower(settings):
    """Read a queue's length with the arguments that Flower's broker view passes."""
    with create_app(settings) as app, app.connection() as connection:
        broker = FlowerBroker(
            connection.as_uri(include_password=True), broker_use_ssl=app.conf.broker_use_ssl
        )
        return asyncio.run(broker.queues(["query"])) == [{"name": "query", "messages": 0}]


each_client = pytest.mark.parametrize(
    "use_client", [use_own_client, use_kombu, use_result_backend, use_flower]
)


def assert_refused(use_client, url, reason):
    with pytest.raises((RedisError, OperationalError, RedisUnavailableError)) as raised:
        use_client(Settings(redis_url=url))
    assert reason in f"{raised.value} {raised.value.__cause__}"


@each_client
def test_an_untrusted_certificate_is_refused(tls_redis, use_client):
    assert_refused(use_client, f"rediss://127.0.0.1:{tls_redis[0]}/0", "certificate verify failed")


@each_client
def test_a_certificate_for_another_host_is_refused(tls_redis, use_client, monkeypatch):
    port, certificate = tls_redis
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert_refused(use_client, f"rediss://localhost:{port}/0", "Hostname mismatch")


@each_client
def test_a_certificate_that_the_system_trusts_is_accepted(tls_redis, use_client, monkeypatch):
    port, certificate = tls_redis
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert use_client(Settings(redis_url=f"rediss://127.0.0.1:{port}/0"))


@each_client
def test_a_certificate_that_the_url_trusts_is_accepted(tls_redis, use_client):
    port, certificate = tls_redis
    assert use_client(Settings(redis_url=f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}"))


def test_a_worker_and_its_health_check_communicate_over_tls(tls_redis, tmp_path):
    port, certificate = tls_redis
    url = f"rediss://127.0.0.1:{port}/1?ssl_ca_certs={certificate}"
    with ServerStack(tmp_path, services=["ingestion"], redis_url=url, ingestion_processes=1) as stack:
        assert check_service("ingestion", stack.settings) is None
