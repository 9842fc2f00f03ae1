"""The wheel's contents."""

import os
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {
    "humdex": ROOT / "shared/humdex",
    "humdex_client": ROOT / "client/humdex_client",
    "humdex_services": ROOT / "services/humdex_services",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as archive:
        yield archive


def test_wheel_contains_exactly_the_three_packages_and_their_data(wheel):
    from humdex.demo import TUNES_PATH

    source_paths = {
        path.relative_to(directory.parent).as_posix()
        for directory in PACKAGES.values()
        for path in directory.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    wheel_paths = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert wheel_paths == source_paths
    assert {f"{package}/py.typed" for package in PACKAGES} <= wheel_paths
    assert any(name.endswith(TUNES_PATH.name) for name in wheel_paths)


def test_wheel_declares_the_command_and_the_licence(wheel):
    names = {Path(name).name: name for name in wheel.namelist() if ".dist-info/" in name}
    assert b"humdex = humdex_client.main:main" in wheel.read(names["entry_points.txt"])
    assert b"MIT" in wheel.read(names["LICENSE"])


def test_onnx_runtime_telemetry_is_disabled():
    code = "import os, humdex.runtime.inference; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "1\n"
    binaries = Path(find_spec("onnxruntime").origin).parent.glob("capi/onnxruntime_pybind11_state*")
    assert any(b"ORT_DISABLE_TELEMETRY" in binary.read_bytes() for binary in binaries)
