"""docker-compose.yml, checked without a Docker engine."""

import subprocess
import sys
from pathlib import Path

import pytest
import requests
from services.compose import ROOT, get_mounts, get_published_hosts, read_compose
from services.stack import allocate_ports, assert_finds_demo_tune, build_environment

from humdex_services.credentials import add_secrets
from humdex_services.health import check_service
from humdex_services.settings import SERVICE_NAMES, Settings
from humdex_services.supervisor import Command, Supervisor
from humdex_services.up import start_services


@pytest.fixture(scope="module")
def config():
    return read_compose("docker-compose.yml")


def test_only_the_api_and_flower_are_published_and_on_loopback(config):
    published = {
        name: hosts for name, service in config["services"].items() if (hosts := get_published_hosts(service))
    }
    assert published == {"api": ["127.0.0.1"], "flower": ["127.0.0.1"]}


@pytest.mark.parametrize("name", SERVICE_NAMES)
def test_service_is_unprivileged_health_checked_and_scalable(config, name):
    service = config["services"][name]
    assert service["user"] == "humdex"
    assert service["restart"] == "unless-stopped"
    assert service["healthcheck"]["test"] == ["CMD", "humdex-server", "health", name]
    assert "container_name" not in service
    assert not any(value for key, value in service["environment"].items() if "TOKEN" in key or "PASS" in key)


def test_the_music_directory_is_mounted_read_only_in_each_library_service(tmp_path):
    services = read_compose("docker-compose.yml", "docker-compose.music.yml", MUSIC=str(tmp_path))["services"]
    library_services = [service for service in services.values() if "/data/library" in get_mounts(service)]
    assert len(library_services) == 4
    for service in library_services:
        assert get_mounts(service)[service["environment"]["HUMDEX_MUSIC_FOLDER"]] == str(tmp_path)
        [music_mount] = (mount for mount in service["volumes"] if str(tmp_path) in str(mount))
        assert music_mount.endswith(":ro") if isinstance(music_mount, str) else music_mount["read_only"]


def test_every_volume_is_named_and_created_by_the_image(config):
    dockerfile_words = (ROOT / "Dockerfile").read_text().split()
    for service in config["services"].values():
        for directory, volume in get_mounts(service).items():
            assert volume in config["volumes"]
            assert directory in dockerfile_words


def test_the_services_work_with_their_compose_commands_and_environments(config, tmp_path):
    ports = allocate_ports()
    local_values = {
        "0.0.0.0": "127.0.0.1",
        "8000": ports["port"],
        "6379": ports["redis_port"],
        "5555": ports["flower_port"],
    }

    def build_command(name, arguments):
        """Return `arguments` as run in the service `name`, on loopback. Only volumes are shared."""
        service = config["services"][name]

        def localize(text):
            if text.startswith("/"):
                return str(tmp_path / get_mounts(service).get(text, f"{name}-container{text}"))
            return str(local_values.get(text, text))

        environment = {
            key: "127.0.0.1" if value in config["services"] else localize(value)
            for key, value in service.get("environment", {}).items()
        }
        program = str(Path(sys.executable).with_name(arguments[0]))
        return Command([program, *map(localize, arguments[1:])], build_environment() | environment)

    def execute(name, *arguments):
        """Run `arguments` in the service `name`, like `docker compose exec`."""
        command = build_command(name, arguments)
        return subprocess.run(
            command.arguments, env=command.environment, capture_output=True, text=True, timeout=240
        )

    def check_health(name):
        """Poll in this process, since Compose's health check starts an interpreter. Then run that check."""
        environment = add_secrets(build_command(name, ["humdex-server"]).environment)
        if error := check_service(name, Settings.from_env(environment), timeout_s=0.5):
            return error
        process = execute(name, *config["services"][name]["healthcheck"]["test"][1:])
        return process.returncode and process.stdout + process.stderr

    assert execute("compile", *config["services"]["compile"]["command"]).returncode == 0
    commands = {name: build_command(name, config["services"][name]["command"]) for name in SERVICE_NAMES}
    with Supervisor(commands, print) as supervisor:
        start_services(supervisor, SERVICE_NAMES, check_health)
        token = execute("api", "humdex-server", "token").stdout.strip()
        assert_finds_demo_tune(f"http://127.0.0.1:{ports['port']}", token, tmp_path)
        password = execute("flower", "humdex-server", "token", "--flower").stdout.strip()
        page = requests.get(f"http://127.0.0.1:{ports['flower_port']}", auth=("humdex", password), timeout=30)
        assert page.status_code == 200
    assert list(tmp_path.glob("*-container")) == []
