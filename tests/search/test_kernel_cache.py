"""A damaged or unwritable kernel cache costs a compilation, and never fails a call."""

import errno
import importlib.util
import os
import shutil
import sys
import tempfile

import numba
import pytest

SOURCE = """
from humdex.runtime.jit import kernel


@kernel
def add_one(value):
    return value + 1
"""
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Return a function that imports the kernel afresh, calls it, and says where its code came from."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "tiny_kernel.py").write_text(SOURCE)

    def import_and_call(value=1):
        spec = importlib.util.spec_from_file_location("tiny_kernel", tmp_path / "tiny_kernel.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        assert module.add_one(value) == value + 1
        return "compiled" if module.add_one.stats.cache_misses else "cached"

    return import_and_call


def make_directories_unwritable(monkeypatch):
    """Fail numba's write probe. File modes cannot, since the tests may run as root."""

    def refuse_file(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse_file)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", CORRUPTIONS)
def test_a_damaged_file_is_replaced(call_kernel, tmp_path, suffix, damage):
    call_kernel()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(CORRUPTIONS[damage](file.read_bytes()))
    assert [call_kernel(), call_kernel()] == ["compiled", "cached"]


def test_damage_that_still_unpickles_is_detected(call_kernel, tmp_path):
    call_kernel()
    [file] = tmp_path.rglob("*.nbc")
    content = file.read_bytes()
    assert b"missing Environment" in content  # A string in the machine code.
    file.write_bytes(content.replace(b"missing Environment", bytes(19)))
    assert [call_kernel(), call_kernel()] == ["compiled", "cached"]


def test_the_code_of_another_signature_is_not_run(call_kernel, tmp_path):
    call_kernel(1)
    call_kernel(0.5)
    shutil.copy(*sorted(tmp_path.rglob("*.nbc")))
    assert call_kernel(0.5) == "compiled"


@pytest.fixture
def temporary_cache(tmp_path):
    """Block the package's and the user's cache directories, and return the path of the fallback."""
    for name in ("__pycache__", "user-cache"):
        (tmp_path / name).touch()
    return tmp_path / f"humdex-kernels-{os.getuid()}"


def test_a_private_temporary_directory_is_the_fallback(call_kernel, temporary_cache):
    assert [call_kernel(), call_kernel()] == ["compiled", "cached"]
    assert temporary_cache.stat().st_mode & 0o777 == 0o700


def test_a_temporary_directory_that_others_can_write_is_not_used(call_kernel, temporary_cache):
    call_kernel()
    temporary_cache.chmod(0o777)
    assert call_kernel() == "compiled"


def test_without_a_writable_directory_each_process_compiles(call_kernel, monkeypatch):
    make_directories_unwritable(monkeypatch)
    assert [call_kernel(), call_kernel()] == ["compiled", "compiled"]


def test_a_read_only_cache_is_used(call_kernel, monkeypatch):
    call_kernel()
    make_directories_unwritable(monkeypatch)
    assert call_kernel() == "cached"


def test_a_disk_that_fills_during_the_save_fails_no_call(call_kernel, monkeypatch):
    def refuse_rename(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.replace", refuse_rename)
    assert call_kernel() == "compiled"
