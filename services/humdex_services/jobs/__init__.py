"""Job submission, polling and recovery. This package does not import numba."""
