"""The single description of a route, used for Flask, authorization and the OpenAPI document."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from humdex_services.api.access import Access


@dataclass(frozen=True)
class Operation:
    """A route. `view` receives the RequestContext, the path's variables and, with a `params_type`, `params`.

    The view's docstring is the operation's summary in the OpenAPI document.
    """

    method: str
    path: str
    access: Access
    view: Callable[..., Any]
    params_type: type | None = None
    params_format: Literal["query", "json", "form"] = "query"
    status: int = 200
    max_files: int = 1
    media_type: str = "application/json"
    operation_id: str = ""

    @property
    def name(self) -> str:
        """The OpenAPI operationId and the Prometheus label: `operation_id`, or by default the view's name."""
        return self.operation_id or self.view.__name__
