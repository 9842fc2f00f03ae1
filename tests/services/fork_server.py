"""Starts services by forking one preloaded interpreter, since imports are most of a service's start-up time.

Each service is still a real process that runs `humdex-server`'s entry point with its own arguments,
environment and process group. test_up.py and test_compose.py start every service in a new interpreter.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile

from humdex_services.supervisor import Command

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["services.fork_server_preload"])


class ForkedCommand(Command):
    """A `python -m MODULE` command that runs in a child of the fork server."""

    def spawn(self, process_group_id):
        return _ForkedProcess(self, process_group_id)


class _ForkedProcess:
    """The subset of `subprocess.Popen` that `Supervisor` uses."""

    def __init__(self, command, process_group_id):
        reader, writer = _CONTEXT.Pipe(duplex=False)
        with reader, writer:
            self._process = _CONTEXT.Process(target=_run_module, args=(command, process_group_id, writer))
            self._process.start()
            writer.close()
            reader.recv()  # The child has joined its process group.
            self.stdout = os.fdopen(os.dup(reader.fileno()), errors="replace")
        self.pid, self.terminate = self._process.pid, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()


def _run_module(command, process_group_id, writer):
    """Run the module of `command` as `__main__`, with its stdout and stderr on the pipe `writer`."""
    os.setpgid(0, process_group_id)
    with writer:
        writer.send(None)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(writer.fileno(), stream.fileno())
            stream.reconfigure(write_through=True, line_buffering=True)
    os.environ.clear()
    os.environ.update(command.environment)
    tempfile.tempdir = None  # It caches the fork server's TMPDIR.
    sys.argv = command.arguments[command.arguments.index("-m") + 1 :]
    runpy.run_module(sys.argv[0], run_name="__main__")
