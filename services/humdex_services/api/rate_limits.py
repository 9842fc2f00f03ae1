"""Rate limits, counted in Redis so that they apply across processes."""

import hmac
from contextlib import suppress

from humdex.core.errors import DiskFullError
from humdex_services.api.context import RequestContext
from humdex_services.api.error_responses import ProblemError

_WINDOW_S = 60


def enforce_rate_limit(context: RequestContext, address: str | None, *, is_query: bool) -> None:
    """Count a request from `address`, and raise ProblemError if it exceeds the limit.

    The owner has one limit, for queries. Each other address has one for queries and one for other requests.
    """
    if context.is_owner and not is_query:
        return
    category = "queries" if is_query else "requests"
    limit = context.settings.queries_per_minute if is_query else context.settings.requests_per_minute
    count, remaining_s = _increment_counter(context, address, category, 1)
    if count > limit:
        raise ProblemError("rate_limited", f"The limit is {limit:,} {category} a minute.", remaining_s + 1)


def count_extra_queries(context: RequestContext, address: str | None, count: int) -> None:
    """Add `count` queries for an accepted request.

    This may exceed the limit, since otherwise a low limit would never accept such a request.
    """
    _increment_counter(context, address, "queries", count)


def _increment_counter(
    context: RequestContext, address: str | None, category: str, increment: int
) -> tuple[int, int]:
    """Add `increment` to the caller's counter, and return (count, seconds left in the window)."""
    # A keyed hash, since an external Redis may write its keys to disk.
    address_hash = hmac.digest(context.settings.token.encode(), f"address {address}".encode(), "sha256").hex()
    counter_key = f"humdex:rate:{category}:{'owner' if context.is_owner else address_hash}"
    # On a full disk, reads continue uncounted, and a query is rejected when it is stored.
    with (
        suppress(DiskFullError),
        context.connections.broker.use_redis() as redis,
        redis.pipeline() as pipeline,
    ):
        pipeline.set(counter_key, 0, ex=_WINDOW_S, nx=True).incr(counter_key, increment).ttl(counter_key)
        _, count, remaining_s = pipeline.execute()
        return count, remaining_s
    return 0, 0
