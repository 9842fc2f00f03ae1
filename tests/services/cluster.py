"""A real PostgreSQL and a real S3 server on loopback, and a stack whose services share no directory."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import psycopg
import requests
import yaml
from services.stack import ServerStack, allocate_ports, wait_until

from humdex import LibraryError
from humdex_services.cluster.object_store import ObjectStore
from humdex_services.health import check_service
from humdex_services.settings import Settings
from humdex_services.supervisor import Command, Supervisor

# Debian keeps PostgreSQL's programs off the path, and `make test` puts SeaweedFS into .venv.
_PROGRAM_DIRECTORIES = [*sorted(Path("/usr/lib/postgresql").glob("*/bin")), Path(sys.prefix, "seaweedfs/bin")]
_PATH = os.pathsep.join([os.environ["PATH"], *map(str, _PROGRAM_DIRECTORIES)])
PROGRAMS = {name: shutil.which(name, path=_PATH) for name in ("initdb", "postgres", "weed")}
MISSING_PROGRAMS = [name for name, path in PROGRAMS.items() if not path]
# PostgreSQL refuses to run as root.
_UNPRIVILEGED_PREFIX = (
    ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"] if os.getuid() == 0 else []
)
_COMPOSE_FILE = Path(__file__).parents[2] / "docker-compose.cluster.yml"
_WEED_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class StorageServers:
    """Runs PostgreSQL ("postgres") and SeaweedFS ("weed") for the duration of a `with` block."""

    def __enter__(self):
        self.ports = allocate_ports(["postgres", *_WEED_PORTS])
        self.password = secrets.token_hex(12)
        with ExitStack() as cleanup:
            directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="humdex-")))
            commands = {
                "postgres": self._create_postgres_command(directory),
                "weed": self._create_weed_command(directory),
            }
            self._log_entries = []
            self.supervisor = Supervisor(commands, lambda *line: self._log_entries.append(line))
            for name in commands:
                self.supervisor.start(name)
                cleanup.callback(self.supervisor.kill, name)
            cleanup.callback(self.supervisor.stop, ["postgres"])  # Lets it free its shared memory.
            wait_until(self._is_ready)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def stop(self, name):
        # On SIGTERM, PostgreSQL would wait for its clients, and SeaweedFS for ten seconds.
        os.kill(self.supervisor.get_pid(name), signal.SIGINT if name == "postgres" else signal.SIGKILL)
        self.supervisor.stop([name])

    def start(self, name):
        self.supervisor.start(name)
        wait_until(self._is_ready)

    def create_library(self):
        """Create an empty database, and return the settings for it and for an unused prefix in the store."""
        name = f"library_{secrets.token_hex(4)}"
        with psycopg.connect(self._get_database_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_settings(name)

    def _build_settings(self, name):
        return {
            "catalogue_url": self._get_database_url(name),
            "store_url": f"s3://humdex/{name}",
            "s3_endpoint": f"http://127.0.0.1:{self.ports['s3.port']}",
            "s3_access_key": "humdex",
            "s3_secret_key": self.password,
        }

    def _get_database_url(self, database):
        return f"postgresql://humdex:{self.password}@127.0.0.1:{self.ports['postgres']}/{database}"

    def _is_ready(self):
        assert not self.supervisor.get_exit_codes(), self._log_entries
        with suppress(psycopg.OperationalError, LibraryError):
            psycopg.connect(self._get_database_url("postgres")).close()
            ObjectStore(Settings(**self._build_settings("ready"))).write_marker()
            return True
        return False

    def _create_postgres_command(self, directory):
        (directory / "password").write_text(self.password)
        if _UNPRIVILEGED_PREFIX:
            shutil.chown(directory, "nobody")
        data_directory = directory / "postgres"
        options = ["--username=humdex", f"--pwfile={directory}/password", "--auth=scram-sha-256", "--no-sync"]
        initdb = [
            *_UNPRIVILEGED_PREFIX,
            PROGRAMS["initdb"],
            *options,
            "--encoding=UTF8",
            "--locale=C",
            data_directory,
        ]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=directory)
        address = ["-h", "127.0.0.1", "-p", str(self.ports["postgres"]), "-k", ""]
        return Command(
            [*_UNPRIVILEGED_PREFIX, PROGRAMS["postgres"], "-D", str(data_directory), "-F", *address],
            os.environ,
        )

    def _create_weed_command(self, directory):
        (data_directory := directory / "weed").mkdir()
        arguments = [
            *(
                PROGRAMS["weed"],
                "-logtostderr",
                "server",
                f"-dir={data_directory}",
                "-s3",
                "-master.telemetry=false",
            ),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *(f"-filer.localSocket={data_directory}/filer.sock", f"-s3.localSocket={data_directory}/s3.sock"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=32", "-master.electionTimeout=500ms"),
            "-master.heartbeatInterval=100ms",
            *(f"-{name}={self.ports[name]}" for name in _WEED_PORTS),
        ]
        environment = yaml.safe_load(_COMPOSE_FILE.read_text())["services"]["store"]["environment"]
        overrides = {"PATH": _PATH, "HOME": str(data_directory), "AWS_SECRET_ACCESS_KEY": self.password}
        return Command(arguments, environment | overrides)


class ClusterStack(ServerStack):
    """A cluster whose services each have a private directory. `replica` adds a worker for shard 1."""

    def __init__(self, directory, *, replica=False, **settings):
        super().__init__(directory, secrets_folder=Path(directory) / "secrets", **settings)
        commands = self.supervisor.commands
        del commands["flower"]
        if replica:
            commands["replica"] = commands[self.settings.shard_names[0]]
        for name, command in commands.items():
            library_variable = {"HUMDEX_LIBRARY": str(Path(directory) / name)}
            commands[name] = replace(command, environment={**command.environment, **library_variable})
        self._initial_services = list(commands)

    def request_json(self, method, path, **options):
        response = requests.request(method, self.url + path, headers=self.auth, timeout=60, **options)
        assert response.ok, response.text
        return response.json()

    def run_job(self, path, **options):
        """Submit a job by a POST to `path`, and return it when it has finished."""
        return self.request_json(
            "GET", f"/v1/jobs/{self.request_json('POST', path, **options)['id']}?wait=50"
        )

    def check_health(self, name):
        if name == "replica" or name.startswith("shard"):
            name = f"shard*.{self.get_pid(name)}"
        return check_service(name, self.settings, timeout_s=0.5)
