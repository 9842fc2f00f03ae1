"""Imported only by the fork server. Loads the modules and kernels that its children need."""

import gc
import pkgutil
import sys
from importlib import import_module

import humdex_services
from humdex_services.kernel_cache import compile_kernels

_LAZILY_IMPORTED_MODULES = ("celery.apps.worker", "celery.bin.celery", "flask", "gunicorn.app.base")
# The API's modules import prometheus_client, which must not be loaded before `run_api` has configured it.
_EXCLUDED_PREFIXES = ("humdex_services.api.", "humdex_services.__main__")

for module in pkgutil.walk_packages(humdex_services.__path__, "humdex_services."):
    if not module.name.startswith(_EXCLUDED_PREFIXES):
        import_module(module.name)
for module_name in _LAZILY_IMPORTED_MODULES:
    import_module(module_name)
# Celery's command line imports it too, through Flower's plugin.
for module_name in [name for name in sys.modules if name.startswith("prometheus_client")]:
    del sys.modules[module_name]
compile_kernels()
gc.freeze()
