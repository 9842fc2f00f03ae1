"""Loading of cached kernels, which depends on numba's internals."""

import subprocess
import sys

KERNELS = """
import numpy as np

from humdex.runtime.jit import kernel


@kernel
def sum_median_and_max(values):
    if len(values) == 0:
        raise ValueError("no values", len(values))
    print("of", len(values))  # This needs its environment.
    return np.sort(values)[len(values) // 2] + values.max()


@kernel
def double_sum(values):
    return 2 * sum_median_and_max(values)
"""
CALL = """
import sys

import kernels
import numpy as np

for name in sys.argv[1:]:
    kernel = getattr(kernels, name)
    print(kernel(np.array([5.0, 1.0, 3.0])))
    try:
        kernel(np.empty(0))
    except ValueError as error:
        print(*error.args)
print("compiled" if kernel.stats.cache_misses else "cached", "numba.np.arraymath" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler_and_can_be_compiled_into_another(tmp_path):
    def call_kernels(*names):
        command = [sys.executable, "-c", CALL, *names]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert process.returncode == 0, process.stderr
        return process.stdout.splitlines()

    (tmp_path / "kernels.py").write_text(KERNELS)
    callee_output, caller_output = (["of 3", result, "no values 0"] for result in ("8.0", "16.0"))
    assert call_kernels("sum_median_and_max") == [*callee_output, "compiled True"]
    assert call_kernels("sum_median_and_max", "double_sum") == [
        *callee_output,
        *caller_output,
        "compiled True",
    ]
    assert call_kernels("double_sum") == [*caller_output, "cached False"]
    assert call_kernels("sum_median_and_max") == [*callee_output, "cached False"]
