"""Exit with the reason if the pinned dependencies have no wheels for the Python that runs this.

The argument is the supported version. `make` runs this on every Python that it finds,
so it keeps to the syntax of 3.6.
"""

import platform
import re
import sys
import sysconfig

PLATFORMS = (
    "Linux with glibc 2.28 or later on x86-64 or ARM64, macOS 14 or later on Apple silicon, "
    "and Windows on x86-64"
)


def why_unsupported(needed):
    version = "{}.{}".format(*sys.version_info)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        version += ", free-threaded"
    if platform.python_implementation() != "CPython" or version != needed:
        found = f"{platform.python_implementation()} {version}"
        return f"humdex needs CPython {needed}, and {sys.executable} is {found}."
    if not has_wheels():
        return f"humdex runs on {PLATFORMS}. Its dependencies have no wheels for {platform.platform()}."
    return None


def has_wheels():
    system, machine = platform.system(), platform.machine()
    if system == "Linux":
        libc, version = platform.libc_ver()
        is_64_bit = machine in ("x86_64", "aarch64") and sys.maxsize > 2**32
        return is_64_bit and libc == "glibc" and numbers(version) >= [2, 28]
    if system == "Darwin":
        return machine == "arm64" and numbers(platform.mac_ver()[0]) >= [14]
    return sysconfig.get_platform() == "win-amd64"


def numbers(version):
    return [int(number) for number in re.findall(r"\d+", version)]


if __name__ == "__main__":
    sys.exit(why_unsupported(sys.argv[1]))
