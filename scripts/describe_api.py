"""Prints the OpenAPI document, without a running server."""

import json

from humdex_services.api.app import OPERATIONS
from humdex_services.api.openapi import build_openapi_document

print(json.dumps(build_openapi_document(OPERATIONS)))
