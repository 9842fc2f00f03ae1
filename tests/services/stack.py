"""A real Redis, API and workers on free loopback ports.

with ServerStack(tmp_path, lease_s=2) as stack:  # Extra keywords are fields of Settings.
    stack.kill("query")                          # SIGKILL, including its child processes.
    stack.start("query")                         # Returns when its health check passes.
    requests.get(f"{stack.url}/v1/songs", headers=stack.auth)
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from humdex import Library
from humdex.demo import TUNES_PATH
from humdex.demo.hum import synthesize_demo_hum
from humdex_services.credentials import add_secrets
from humdex_services.health import check_service
from humdex_services.settings import WORKER_ROLES, Settings, get_variable_name
from humdex_services.supervisor import Command, Supervisor
from humdex_services.up import build_service_commands, start_services


def allocate_ports(names=("port", "redis_port", "flower_port")):
    """Return a distinct free loopback port for each of `names`, by default the port settings."""
    with ExitStack() as listeners:
        return {
            name: listeners.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


def build_environment(**settings):
    """Return this process's environment, with `settings` as its only HUMDEX_ variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HUMDEX_")}
    return inherited | {get_variable_name(name): str(value) for name, value in settings.items()}


def wait_until(condition, timeout_s=60):
    """Poll `condition` and return its first truthy value. Fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def enable_append_only_file(redis):
    """Enable the append-only file on the server of the client `redis`, as an external Redis may."""
    redis.config_set("appendonly", "yes")
    rewrite_flags = "aof_rewrite_in_progress", "aof_rewrite_scheduled"
    wait_until(lambda: not any(map(redis.info("persistence").get, rewrite_flags)))


def run_program(program, *arguments, env):
    """Run the installed script `program`, `humdex` or `humdex-server`, and return the completed process."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def assert_finds_demo_tune(url, token, directory, *, add=True):
    """Search the server at `url` with `humdex`, after adding the demo tunes if `add`.

    The hum is written to `directory`.
    """
    environment = build_environment(server=url, token=token)
    if add:
        add_process = run_program("humdex", "add", TUNES_PATH, env=environment)
        assert add_process.returncode == 0, add_process.stderr
    title, hum = synthesize_demo_hum()
    (directory / "hum.wav").write_bytes(hum)
    search_process = run_program("humdex", "search", "--json", directory / "hum.wav", env=environment)
    assert search_process.returncode == 0, search_process.stdout + search_process.stderr
    assert json.loads(search_process.stdout)["results"][0]["title"] == title


class ServerStack:
    """A server whose library is in `directory`, and contains the demo tunes if `demo`.

    `services` start on entering the `with` block. No service restarts automatically.
    `command_class` determines how the services' processes are created.
    """

    default_command_class = Command  # conftest.py replaces it, so only benchmarks use this value.

    def __init__(
        self,
        directory,
        *,
        services=("redis", "api", *WORKER_ROLES),
        demo=False,
        extra_environment=None,
        command_class=None,
        **settings,
    ):
        defaults = {"library": Path(directory) / "library", **allocate_ports()}
        environment = build_environment(**defaults | settings) | (extra_environment or {})
        self.environment = add_secrets(environment)
        self.settings = Settings.from_env(self.environment)
        self.library = self.settings.library
        self.url = f"http://127.0.0.1:{self.settings.port}"
        self.flower_url = f"http://127.0.0.1:{self.settings.flower_port}"
        self.token = self.settings.token
        self.auth = {"Authorization": f"Bearer {self.token}"}
        self.search_auth = {"Authorization": f"Bearer {self.settings.search_token}"}
        command_class = command_class or self.default_command_class
        commands = {
            name: command if name == "redis" else command_class(command.arguments, command.environment)
            for name, command in build_service_commands(environment).items()
        }
        self._log_entries = []
        self.supervisor = Supervisor(commands, lambda *entry: self._log_entries.append(entry))
        self._initial_services = services
        if demo:
            with Library(self.library) as library:
                library.add(TUNES_PATH)

    def __enter__(self):
        try:
            self.start(*self._initial_services)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill(*reversed(self.supervisor.commands))
        print(self.get_log(), file=sys.stderr)  # pytest shows it when a test fails.

    def start(self, *names, wait=True):
        """Start or restart the services `names`. If `wait`, return when their health checks pass."""
        start_services(self.supervisor, names, self.check_health if wait else lambda name: None)

    def kill(self, *names):
        """Kill the process group of each service in `names`."""
        for name in names:
            self.supervisor.kill(name)

    def stop(self, *names):
        """Stop the services `names` with SIGTERM."""
        self.supervisor.stop(names)

    def get_pid(self, name):
        return self.supervisor.get_pid(name)

    def check_health(self, name):
        """Return a description of the error in the service `name`, or None if it is healthy."""
        return check_service(name, self.settings, timeout_s=0.5)

    def get_log(self, name=None):
        """Return the output of the service `name`, or of all services."""
        return "\n".join(f"{source} | {line}" for source, line in self._log_entries if name in (None, source))
