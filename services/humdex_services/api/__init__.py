"""The HTTP API for uploads, jobs and the catalogue. It does not import numba or build an index."""
