"""A server on a small file system that is really full."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from humdex.core.errors import DiskFullError
from humdex_services.jobs.status import build_job_error

# In new user and mount namespaces any user may mount, and the mount ends with the process.
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


def test_a_full_disk_gives_507_and_reads_still_work(tmp_path):
    probe = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Needs Linux's user namespaces, to mount a tmpfs."
        )
    pytest_command = [sys.executable, "-m", "pytest", Path(__file__).with_name("full_disk_scenario.py")]
    options = [f"--basetemp={tmp_path}", "--tb=short", "-p", "no:cacheprovider"]
    process = subprocess.run(
        [*UNSHARE, *pytest_command, *options], capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize(
    "error", [DiskFullError("/path"), OSError(errno.ENOSPC, ""), OSError(errno.EDQUOT, "")]
)
def test_a_disk_full_job_error_contains_no_path(error):
    assert build_job_error(error).code == "disk_full"
    assert "/path" not in build_job_error(error).message
