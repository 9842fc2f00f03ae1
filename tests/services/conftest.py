import os

import pytest
from services.cluster import MISSING_PROGRAMS, StorageServers
from services.stack import ServerStack

from humdex import Library
from humdex.demo import TUNES_PATH


@pytest.fixture(scope="session")
def stack(private_environment, tmp_path_factory):
    """A shared server with the demo tunes. A test that kills a service or sets a limit starts its own."""
    with ServerStack(tmp_path_factory.mktemp("stack"), demo=True) as running_stack:
        yield running_stack


@pytest.fixture(scope="session")
def servers():
    """A PostgreSQL server and an S3 server."""
    if MISSING_PROGRAMS:
        report = pytest.fail if os.environ.get("CI") else pytest.skip
        report(f"Not installed: {MISSING_PROGRAMS}. See `make test`.")
    with StorageServers() as running_servers:
        yield running_servers


@pytest.fixture(scope="module")
def embedded_library(tmp_path_factory):
    """A local library with the demo tunes."""
    with Library(tmp_path_factory.mktemp("embedded")) as library:
        library.add(TUNES_PATH)
        yield library
