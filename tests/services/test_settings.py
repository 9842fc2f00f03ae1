"""The server's settings and generated secrets."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from services.stack import (
    ServerStack,
    allocate_ports,
    build_environment,
    run_program,
)

from humdex_services.credentials import add_secrets
from humdex_services.settings import Settings, SettingsError


@pytest.fixture
def env(tmp_path):
    return build_environment(library=tmp_path / "my tunes", **allocate_ports())


def test_redis_binds_loopback_and_requires_its_password(tmp_path):
    with ServerStack(tmp_path, services=["redis"]) as stack:
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", stack.settings.redis_port, retry=None).ping()
        with redis.Redis.from_url(stack.settings.redis_url, decode_responses=True) as connection:
            expected = {"maxmemory-policy": "noeviction", "bind": "127.0.0.1"}
            assert expected.items() <= connection.config_get().items()


def test_concurrent_services_generate_the_same_private_secrets(tmp_path):
    environment = {"HUMDEX_LIBRARY": str(tmp_path)}
    with ThreadPoolExecutor(8) as threads:
        [settings] = set(threads.map(lambda _: Settings.from_env(add_secrets(environment)), range(16)))
    secrets = {settings.token, settings.search_token, settings.flower_password, settings.redis_url}
    assert len(secrets) == 4
    assert not any(secret in repr(settings) for secret in secrets)
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "server/secrets").iterdir()} == {0o600}


def test_the_search_token_is_rejected_as_the_write_token(env):
    search_token = Settings.from_env(add_secrets(env)).search_token
    process = run_program("humdex-server", "up", env=env | {"HUMDEX_TOKEN": search_token})
    assert process.returncode == 1
    assert "Unset HUMDEX_TOKEN" in process.stderr
    assert search_token not in process.stderr


def test_token_prints_each_secret_and_prefers_the_environment(env):
    settings = Settings.from_env(add_secrets(env))
    outputs = [
        run_program("humdex-server", "token", *flag, env=env).stdout
        for flag in ([], ["--search"], ["--flower"])
    ]
    assert outputs == [
        f"{secret}\n" for secret in (settings.token, settings.search_token, settings.flower_password)
    ]
    assert run_program("humdex-server", "token", env=env | {"HUMDEX_TOKEN": "mine"}).stdout == "mine\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("PORT", "http"),
        ("PORT", "70000"),
        ("LEASE_S", "nan"),
        ("MAX_ATTEMPTS", "0"),
        ("OPEN_SEARCH", "maybe"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(name, text):
    with pytest.raises(SettingsError, match=f"HUMDEX_{name}"):
        Settings.from_env({f"HUMDEX_{name}": text})
