"""Reads the Compose files with Compose itself, which `make test` installs."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import yaml
from services.stack import build_environment

ROOT = Path(__file__).parents[2]


def run_compose_config(*names, directory=None, **variables):
    """Run `compose config` with `variables` on the files `names`, or on those it finds in `directory`."""
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    # The real home, because Docker Desktop keeps its plug-ins there.
    env = build_environment() | {"HOME": pwd.getpwuid(os.getuid()).pw_dir} | variables
    arguments = [*program, *(f"--file={ROOT / name}" for name in names), "config"]
    return subprocess.run(arguments, cwd=directory, env=env, capture_output=True, text=True, timeout=60)


def read_compose(*names, **options):
    """Return the parsed output of `run_compose_config`."""
    process = run_compose_config(*names, **options)
    assert process.returncode == 0, process.stderr
    return yaml.safe_load(process.stdout)


def get_mounts(service):
    """Return the volume names of `service` by mount point. Compose 1 prints strings, not mappings."""
    return dict(
        mount.split(":")[1::-1] if isinstance(mount, str) else (mount["target"], mount["source"])
        for mount in service["volumes"]
    )


def get_published_hosts(service):
    return [
        port.split(":")[0] if isinstance(port, str) else port["host_ip"] for port in service.get("ports", [])
    ]
