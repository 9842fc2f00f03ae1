"""JIT compilation of kernels with numba, and their disk cache.

The cache subclasses numba's private classes, so numba's version is pinned. Unlike `cache=True`, it tolerates
damaged files and unwritable directories, and loads a kernel without the compiler's registries, the kernel's
LLVM bitcode or the modules of the functions that it calls. Each of the three omissions shortens start-up.
"""

import inspect
import os
import pickle
import re
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core import caching, event
from numba.core.environment import Environment
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.extending import register_jitable

# Not "nnan" or "ninf": the kernels use infinite costs.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Decorate `function` to be compiled on first use, cached on disk and run without the GIL."""
    # numba invalidates its cache only when the kernel's own file changes, but inlines code from other files.
    # Cache files are named after the function, so a fingerprint in the name invalidates them too.
    function.__qualname__ += f"_{_compute_fingerprint(function.__module__):08x}"
    dispatcher = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., object]](function: Function) -> Function:
    """Decorate `function` to be inlined into kernels. Called from Python, it runs uncompiled."""
    return cast(Function, register_jitable(inline="always")(function))


class _TemporaryLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Caches in a private temporary directory, for a user who can write neither the package nor a home."""

    def get_cache_path(self) -> str:
        if sys.platform == "win32":
            raise PermissionError("Windows has no POSIX owner to verify.")
        directory = Path(tempfile.gettempdir(), f"humdex-kernels-{os.getuid()}")
        directory.mkdir(mode=0o700, exist_ok=True)
        # The cache is executable code, and another user could have created this name first.
        status = directory.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{directory} is not private.")
        return str(directory / self.get_suitable_cache_subpath(self._py_file))


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Reads the cache beside the source when no directory is writable, which numba's locators refuse."""

    @classmethod
    def from_function(cls, function: Any, source_path: str) -> Any:
        return cls(function, source_path)


class _ChecksummedCacheFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Treats a damaged index or data file as a cache miss, so the kernel is compiled and saved again.

    numba does not fsync its files, so after a power failure they may be empty, truncated or partly zero.
    Unpickling does not detect zeros inside machine code, hence the checksum.
    """

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # Unpickling damaged bytes can raise almost any exception.
            return {}

    def load(self, key: Any) -> Any:
        try:
            checksum, payload = super().load(key) or (None, b"")
            stored_key, entry = pickle.loads(payload) if zlib.crc32(payload) == checksum else (None, None)
        except Exception:
            return None
        # A rebuilt index reuses file names, so a data file may still hold another signature's code.
        return entry if stored_key == key else None

    def save(self, key: Any, entry: Any) -> None:
        payload = dumps((key, entry))
        super().save(key, (zlib.crc32(payload), payload))


class _KernelSerializer(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Converts a compiled kernel to and from a cache entry that loads little but its machine code."""

    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _TemporaryLocator, _ReadOnlyLocator)

    def reduce(self, compile_result: Any) -> tuple[bytes, tuple[Any, ...]]:
        """Return the kernel's bitcode, and numba's payload with a stub in place of that bitcode.

        numba parses the payload's bitcode on every load, but a call needs only the entry point's name.
        """
        (name, kind, (machine_code, bitcode)), descriptor, *rest, environments = super().reduce(
            compile_result
        )
        stub_module = parse_assembly(
            f'define void @"{descriptor.llvm_cpython_wrapper_name}"() {{ ret void }}'
        )
        library = name, kind, (machine_code, stub_module.as_bitcode())
        return bitcode, (library, descriptor, *rest, tuple(map(_strip_globals, environments)))

    def rebuild(self, context: Any, entry: tuple[bytes, tuple[Any, ...]]) -> Any:
        """Return the compiled kernel for `entry`, a result of `reduce`."""
        bitcode, payload = entry
        compile_result = super().rebuild(context, payload)
        # Compiling a kernel that calls this one needs the full bitcode, which is parsed only then.
        compile_result.library._get_module_for_linking = cache(partial(parse_bitcode, bitcode))
        return compile_result


def _strip_globals(environment: Any) -> Any:
    """Return a copy of numba's `environment` without its globals, which only object mode reads.

    Unpickling the original imports its module, which may import SciPy.
    """
    stripped = Environment({"__name__": "builtins"})
    stripped.env_name, stripped.consts[:] = environment.env_name, environment.consts
    return stripped


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. It defers loading the compiler's registries until a compilation."""

    _impl_class = _KernelSerializer

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _ChecksummedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):  # On a read-only or full disk, the kernel stays in this process's memory.
            self._save_overload(signature, compile_result)


class _CompileLockListener(event.Listener):  # type: ignore[misc]
    """Extends numba's compiler lock across processes, since two writers can corrupt its cache."""

    def __init__(self, lock_file: str | Path) -> None:
        from filelock import FileLock

        self._lock = FileLock(lock_file)

    def on_start(self, _: object) -> None:
        self._lock.acquire()

    def on_end(self, _: object) -> None:
        self._lock.release()


def install_compile_lock(lock_file: str | Path) -> None:
    """Make numba hold a lock on `lock_file` while it compiles, which serializes processes."""
    event.register("numba:compiler_lock", _CompileLockListener(lock_file))


@cache
def _compute_fingerprint(module_name: str) -> int:
    """Return a CRC-32 of the source of `module_name` and of the engine modules that it imports."""
    source = inspect.getsource(sys.modules[module_name])
    imported_modules = re.findall(
        r"^from (humdex\.(?!results|core.errors|core.limits)[\w.]+) import", source, re.MULTILINE
    )
    return zlib.crc32(f"{source}{[_compute_fingerprint(name) for name in imported_modules]}".encode())
