"""Runs named processes, restarts those that exit, and ensures that none outlives this process."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

LogFunction = Callable[[str, str], None]

_STOP_TIMEOUT_S = 5.0  # Longer than the API's graceful shutdown timeout.
# One crash causes a short delay, and a crash loop saturates neither a core nor the log.
_INITIAL_BACKOFF_S = 0.5
_MAX_BACKOFF_S = 30.0
_STABLE_AFTER_S = 30.0  # A process that ran this long restarts with the initial backoff.
# The watchdog creates a service's process group, so the service never runs unsupervised. Its stdin closes
# when the supervisor exits, even by SIGKILL, and it then kills the group.
_WATCHDOG_COMMAND = ("/bin/sh", "-c", "trap '' TERM HUP; read -r _; kill -s TERM 0; sleep 2; kill -s KILL 0")


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    inherited_fds: Sequence[int] = ()

    def spawn(self, process_group_id: int) -> subprocess.Popen[str]:
        """Start the command in the group `process_group_id`, with its stdout and stderr on one pipe."""
        return subprocess.Popen(
            self.arguments,
            env=self.environment,
            pass_fds=self.inherited_fds,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=process_group_id,
        )


class _ProcessGroup:
    """A process, its descendants and its watchdog."""

    def __init__(self, name: str, command: Command, log: LogFunction) -> None:
        self.started_at = time.monotonic()
        self._watchdog = subprocess.Popen(
            _WATCHDOG_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.process = command.spawn(self._watchdog.pid)
        self._relay_thread = threading.Thread(target=self._relay_output, args=(name, log), daemon=True)
        self._relay_thread.start()

    def kill(self) -> None:
        # Until the watchdog is reaped, no other group can have this id.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._watchdog.pid, signal.SIGKILL)
        self.process.wait()
        self._watchdog.communicate()
        self._relay_thread.join(timeout=1)

    def _relay_output(self, name: str, log: LogFunction) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                if line.strip():
                    log(name, line.rstrip())


class Supervisor:
    """Runs `commands` by name, and passes each output line to `log(name, line)`.

    On exit from its `with` block it stops all processes, the first command last, since the others may depend
    on it.
    """

    def __init__(self, commands: Mapping[str, Command], log: LogFunction) -> None:
        self.commands = dict(commands)
        self._log = log
        self._groups: dict[str, _ProcessGroup] = {}
        self._backoff_s: dict[str, float] = {}
        self._restart_at: dict[str, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        first_name, *other_names = self.commands
        self.stop(other_names)
        self.stop([first_name])

    def start(self, name: str) -> None:
        """Start the command `name`, after killing any earlier process of that name."""
        self.kill(name)
        self._groups[name] = _ProcessGroup(name, self.commands[name], self._log)

    def get_pid(self, name: str) -> int:
        return self._groups[name].process.pid

    def wait(self, name: str) -> int:
        """Wait for the process `name` to exit, and return its exit code."""
        return self._groups[name].process.wait()

    def kill(self, name: str) -> None:
        if group := self._groups.pop(name, None):
            group.kill()

    def stop(self, names: Iterable[str]) -> None:
        """Send SIGTERM to the processes in `names`, and kill those still running after `_STOP_TIMEOUT_S`."""
        processes = {name: self._groups[name].process for name in names if name in self._groups}
        for process in processes.values():
            process.terminate()
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        for name, process in processes.items():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            self.kill(name)

    def get_exit_codes(self) -> dict[str, int]:
        """Return the exit code of each process that has exited on its own, by name."""
        exit_codes = {name: group.process.poll() for name, group in self._groups.items()}
        return {name: exit_code for name, exit_code in exit_codes.items() if exit_code is not None}

    def restart_exited(self) -> None:
        """Restart exited processes with exponential backoff. Call this periodically."""
        now = time.monotonic()
        for name, exit_code in self.get_exit_codes().items():
            was_stable = now - self._groups[name].started_at > _STABLE_AFTER_S
            delay_s = _INITIAL_BACKOFF_S if was_stable else self._backoff_s.get(name, _INITIAL_BACKOFF_S)
            self._backoff_s[name] = min(2 * delay_s, _MAX_BACKOFF_S)
            self._restart_at[name] = now + delay_s
            self.kill(name)
            self._log(name, f"{describe_exit(exit_code)}; restarting in {delay_s:g} s")
        for name, restart_at in list(self._restart_at.items()):
            if restart_at <= now:
                del self._restart_at[name]
                self.start(name)


def describe_exit(exit_code: int) -> str:
    """Describe `exit_code`, which is negative for a signal, as a phrase that follows a process name."""
    return f"ended by signal {-exit_code}" if exit_code < 0 else f"ended with exit code {exit_code}"
