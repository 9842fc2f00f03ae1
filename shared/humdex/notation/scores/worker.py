"""The subprocess of `score_process`. Its standard input is a socket to the parent."""

import pkgutil
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from humdex.core.errors import InputError

MAX_MEMORY_BYTES = 2**30


def serve_requests() -> None:
    """Set resource limits, and answer requests on the stdin socket until the parent closes it."""
    with suppress(ValueError):  # The inherited limit is lower, or the system does not support this one.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with Connection(sys.stdin.fileno()) as connection, suppress(EOFError):
        while True:
            function_name, arguments, timeout_s = connection.recv()
            signal.alarm(timeout_s + 1)  # Terminates this process even if the parent has been killed.
            connection.send(_call_function(function_name, arguments))
            signal.alarm(0)


def _call_function(function_name: str, arguments: tuple[object, ...]) -> object:
    """Return the function's result, or an `InputError` for any exception."""
    try:
        return pkgutil.resolve_name(function_name)(*arguments)
    except InputError as error:
        return error
    except MemoryError:
        return InputError(f"parsing the score needs over {MAX_MEMORY_BYTES >> 20:,} MiB of memory")
    except Exception as error:  # music21 raises many exception types on invalid input.
        return InputError(f"cannot parse the score: {type(error).__name__}: {str(error)[:200]}")


if __name__ == "__main__":
    serve_requests()
