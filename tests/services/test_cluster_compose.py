"""docker-compose.cluster.yml, checked without a Docker engine."""

import re
import shutil
import subprocess

import pytest
import yaml
from services.compose import ROOT, get_mounts, get_published_hosts, read_compose, run_compose_config

from humdex_services.main import cli
from humdex_services.settings import WORKER_ROLES, Settings

COMPOSE_FILES = ("docker-compose.yml", "docker-compose.cluster.yml")
SHARDS = ("shard-1", "shard-2")


@pytest.fixture(scope="module")
def services():
    return read_compose(*COMPOSE_FILES, HUMDEX_POSTGRES_PASSWORD="first", HUMDEX_S3_SECRET_KEY="second")[
        "services"
    ]


def test_there_is_no_default_password():
    assert "see docs/cluster.md" in run_compose_config(*COMPOSE_FILES).stderr


@pytest.mark.parametrize("lease_s", [None, "7"])
def test_the_documented_script_preserves_existing_settings(tmp_path, lease_s):
    for name in COMPOSE_FILES:
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".env").write_text("HUMDEX_TOKEN=mine\n")
    if lease_s:
        override = {"services": {"api": {"environment": {"HUMDEX_LEASE_S": lease_s}}}}
        (tmp_path / "docker-compose.override.yml").write_text(yaml.safe_dump(override))
    documentation = (ROOT / "docs/cluster.md").read_text()
    script = re.search(r"With Docker Compose.*?```sh\n(.*?)^docker compose", documentation, re.S | re.M)[1]
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    api_environment = read_compose(directory=tmp_path)["services"]["api"]["environment"]
    assert (
        api_environment["HUMDEX_SHARDS"],
        api_environment["HUMDEX_TOKEN"],
        api_environment.get("HUMDEX_LEASE_S"),
    ) == ("2", "mine", lease_s)


def test_only_dependencies_are_health_checked_more_than_once_a_minute(services):
    checks = {name: service["healthcheck"] for name, service in services.items() if "healthcheck" in service}
    frequently_checked = {
        name for name, check in checks.items() if check["interval"] not in ("60s", "1m", "1m0s")
    }
    assert frequently_checked == {"redis", "postgres", "store"}


def test_only_the_api_and_flower_are_published(services):
    assert {name for name, service in services.items() if get_published_hosts(service)} == {"api", "flower"}


@pytest.mark.parametrize("name", ["api", *WORKER_ROLES, *SHARDS])
def test_each_service_has_the_same_stores_and_a_private_library_directory(services, name):
    settings = Settings.from_env(services[name]["environment"])
    assert settings.catalogue_url == "postgresql://humdex:first@postgres/humdex"
    assert settings.s3_secret_key == services["store"]["environment"]["AWS_SECRET_ACCESS_KEY"]
    assert (settings.shards, settings.redis_host) == (len(SHARDS), "redis")
    assert not any(settings.library.is_relative_to(directory) for directory in get_mounts(services[name]))
    assert {"postgres", "store", "redis"} <= set(services[name]["depends_on"])


@pytest.mark.parametrize(("number", "name"), list(enumerate(SHARDS, 1)))
def test_each_shard_has_a_worker_and_a_health_check_that_parse(services, number, name):
    def parse_command(_program, command, *arguments):
        return command, cli.commands[command].make_context(command, list(arguments)).params

    assert parse_command(*services[name]["command"]) == ("shard", {"number": number})
    assert parse_command(*services[name]["healthcheck"]["test"][1:]) == ("health", {"services": ("shard",)})
