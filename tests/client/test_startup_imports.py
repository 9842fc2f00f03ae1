"""The modules that a command imports, which dominate its run time."""

import subprocess
import sys

import pytest
from support.audio_files import encode_audio

SLOW_MODULES = {
    "alembic",
    "asyncio",
    "av",
    "filelock",
    "librosa",
    "matplotlib",
    "mutagen",
    "numba",
    "numba.np.arraymath",  # Imported only by numba's compiler.
    "numpy",
    "onnxruntime",
    "rapidfuzz",
    "requests",
    "rich",
    "scipy.linalg",
    "sqlalchemy",
}
SEARCH_MODULES = {"numba", "numpy", "onnxruntime"}
SCRIPT = """
import atexit, sys
from humdex_client.main import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def find_slow_imports(*arguments):
    """Run `humdex` with `arguments` in a new process, and return the SLOW_MODULES that it imported."""
    process = subprocess.run([sys.executable, "-c", SCRIPT, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return SLOW_MODULES.intersection(process.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    "arguments", [["--help"], ["list"], ["list", "bravo", "--no-melody", "--json"]], ids=" ".join
)
def test_help_and_list_import_no_slow_module(library, arguments):
    assert find_slow_imports(*arguments) == set()


def test_wav_search_imports_only_the_search_modules(run_cli, library, hum_path):
    run_cli("search", hum_path)  # Fills numba's cache.
    assert find_slow_imports("search", hum_path) == SEARCH_MODULES


def test_m4a_search_with_a_hint_adds_only_decoding_and_text_modules(run_cli, library, hum_samples, tmp_path):
    path = tmp_path / "hum.m4a"
    path.write_bytes(encode_audio(hum_samples, 16000, "ipod", "aac"))
    run_cli("search", path, "--hint", "bravo")  # Fills numba's cache.
    assert find_slow_imports("search", path, "--hint", "bravo") == SEARCH_MODULES | {
        "av",
        "mutagen",
        "rapidfuzz",
    }
