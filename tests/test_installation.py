"""Which Pythons and platforms `make` accepts."""

import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
TOO_OLD, TOO_NEW = (f"3.{int(VERSION[2:]) + step}" for step in (-1, 1))


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "bin").mkdir()
    for name in ("cat", "id", "make"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return tmp_path


def write_fake_python(path, version):
    """Write a script at `path` that runs this interpreter but reports `version`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"#!{sys.executable}\nimport runpy, sys, platform, sysconfig\nsysconfig.get_config_vars()\n"
        f"sys.version_info = ({version.replace('.', ', ')}, 0)\n"
        "del sys.argv[0]\nrunpy.run_path(sys.argv[0], run_name='__main__')\n"
    )
    path.chmod(0o755)


def run_make(checkout, *arguments, **variables):
    path = {"PATH": str(checkout / "bin")}
    return subprocess.run(
        ["make", *arguments], cwd=checkout, env=path | variables, capture_output=True, text=True
    )


def test_make_skips_an_unsupported_python_and_its_venv(checkout):
    for name in ("bin/python3", ".venv/bin/python", ".venv/bin/pip"):
        write_fake_python(checkout / name, TOO_NEW)
    write_fake_python(checkout / f"bin/python{VERSION}", VERSION)
    assert f"python{VERSION} -m venv --clear .venv" in run_make(checkout, "--dry-run", "install").stdout


@pytest.mark.parametrize("version", [TOO_OLD, TOO_NEW])
@pytest.mark.parametrize("is_explicit", [False, True])
def test_make_refuses_an_unsupported_python(checkout, version, is_explicit):
    write_fake_python(checkout / "bin/python3", version)
    if is_explicit:
        write_fake_python(checkout / "bin/python", VERSION)
    variables = ["PYTHON=python3"] if is_explicit else []
    process = run_make(checkout, "install", *variables)
    assert process.returncode
    assert f"needs CPython {VERSION}," in process.stderr
    assert not (checkout / ".venv").exists()


@pytest.mark.parametrize(
    ("system", "machine", "release", "is_supported"),
    [
        ("Linux", "x86_64", "glibc 2.28", True),
        ("Linux", "aarch64", "glibc 2.41", True),
        ("Linux", "x86_64", "glibc 2.17", False),
        ("Linux", "x86_64", "musl 1.2", False),
        ("Linux", "armv7l", "glibc 2.36", False),
        ("Darwin", "arm64", "14.0", True),
        ("Darwin", "arm64", "13.7", False),
        ("Darwin", "x86_64", "15.1", False),
        ("Windows", "AMD64", "11", True),
        ("Windows", "ARM64", "11", False),
    ],
)
def test_platforms_without_wheels_are_refused(monkeypatch, system, machine, release, is_supported):
    why_unsupported = runpy.run_path(ROOT / "scripts/check_python.py")["why_unsupported"]
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    monkeypatch.setattr("platform.libc_ver", release.split)
    monkeypatch.setattr("platform.mac_ver", lambda: [release])
    monkeypatch.setattr("platform.platform", lambda: system)
    monkeypatch.setattr("sysconfig.get_platform", lambda: f"win-{machine.lower()}")
    assert ("no wheels" not in (why_unsupported(VERSION) or "")) == is_supported


def test_the_package_the_readme_and_the_image_agree_on_the_python():
    assert list(SpecifierSet(PROJECT["requires-python"]).filter([TOO_OLD, VERSION, TOO_NEW])) == [VERSION]
    assert f"Python {VERSION} " in (ROOT / "README.md").read_text(encoding="utf-8")
    assert f"FROM python:{VERSION}-" in (ROOT / "Dockerfile").read_text()


@pytest.mark.parametrize(("name", "version"), [("av", "14.2.0"), ("gunicorn", "25.0.3")])
def test_pip_refuses_versions_that_do_not_work(name, version):
    """That PyAV follows a DASH playlist's links, and that gunicorn cannot start the API."""
    bounds = {
        requirement.name: requirement.specifier for requirement in map(Requirement, PROJECT["dependencies"])
    }
    assert version not in bounds[name]
