"""The signatures in the Python API's documentation are those of `Library`."""

import inspect
import re
from pathlib import Path

import pytest

from humdex import Library

[DOCUMENT] = (Path(__file__).parents[2] / "docs").rglob("python-api.md")
DOCUMENTED_PARAMETERS = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", DOCUMENT.read_text(), re.MULTILINE))
METHOD_NAMES = [name for name in dir(Library) if not name.startswith("_") and name != "close"]


def format_parameters(method):
    """Return the parameter list of `method` as it is documented: without `self` or annotations."""
    _, *parameters = inspect.signature(method).parameters.values()
    signature = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    return str(signature)[1:-1].replace("'", '"')


@pytest.mark.parametrize("name", METHOD_NAMES)
def test_a_method_has_its_documented_parameters(name):
    assert format_parameters(getattr(Library, name)) == DOCUMENTED_PARAMETERS[name]
