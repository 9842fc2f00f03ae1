"""The HTTP client of a server's library. This package imports neither numba nor Celery."""
