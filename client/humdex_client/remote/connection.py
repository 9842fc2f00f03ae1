"""HTTP requests to a server: authentication, retries, timeouts and job polling."""

import itertools
import secrets
import time
from collections.abc import Iterator, Mapping
from http.client import HTTP_PORT
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError

from humdex.core.errors import DiskFullError, HumdexError, InputError, LibraryError, SongNotFoundError
from humdex.core.local_token import read_local_token
from humdex_client.errors import ServerError, ServerNotReachedError
from humdex_client.remote.upload import MultipartUpload

JsonObject = dict[str, Any]

SOCKET_TIMEOUT_S = 15.0  # Longer than a working server is ever idle on a connection, outside a long poll.
LONG_POLL_S = 10.0  # Few requests, and a dead server is still detected soon.
# A server that has responded before is probably restarting. One that never has is probably absent.
FIRST_CONTACT_TIMEOUT_S = 2.0
OUTAGE_TIMEOUT_S = 60.0
# The minimum retry timeout for a response with `Retry-After`. A rate limit can last a full minute.
RETRY_TIMEOUTS_BY_STATUS_S = {429: 130.0, 503: 15.0}
_MIN_POLL_INTERVAL_S = 0.25  # A server with too many long polls responds immediately.
_INITIAL_BACKOFF_S = 0.2  # A transient failure adds little latency.
_MAX_BACKOFF_S = 2.0  # A restarting server is not overloaded with retries.
_RETRYABLE_STATUSES = (429, 502, 503, 504)
_ERROR_TYPES_BY_CODE: dict[str, type[HumdexError]] = {
    "bad_input": InputError,
    "too_large": InputError,
    "song_not_found": SongNotFoundError,
    "library_error": LibraryError,
    "disk_full": DiskFullError,
}
_LOOPBACK_ADDRESSES = {"localhost": ("127.0.0.1", "::1"), "127.0.0.1": ("127.0.0.1",), "::1": ("::1",)}
_READ_ONLY_POST_PATHS = ("/v1/lookups", "/v1/queries", "/similar")
_UNKNOWN_OUTCOME_WARNING = " An answer was lost, so it is not known whether the server made the change."


class Connection:
    def __init__(self, url: str, token: str = "") -> None:
        self.url = url.rstrip("/")
        self._token = token.strip()
        if not self._token.isprintable():
            raise InputError("The token contains a line break or another control character.")
        self._session = requests.Session()
        # Set even without a token, or requests would use ~/.netrc.
        self._session.auth = self._add_authorization
        # A proxy would get the token, and cannot reach this machine's loopback.
        self._session.trust_env = urlsplit(url).hostname not in _LOOPBACK_ADDRESSES
        self._has_responded = False

    def close(self) -> None:
        self._session.close()

    def send_request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: JsonObject | None = None,
        upload: MultipartUpload | None = None,
    ) -> JsonObject:
        """Return the response's JSON object, or the fields of a `Clip` for audio. Retry until the timeout.

        A retried request may arrive twice, so it must be idempotent. `Idempotency-Key` ensures that for POST.
        """
        headers = {"Idempotency-Key": secrets.token_hex(16)} if method == "POST" else {}
        if upload:
            headers["Content-Type"] = upload.content_type
        is_mutation = method != "GET" and not path.endswith(_READ_ONLY_POST_PATHS)
        first_failure_at = None
        warning = ""
        for attempt in itertools.count():
            started_at = time.monotonic()
            backoff_s = min(_INITIAL_BACKOFF_S * 2**attempt, _MAX_BACKOFF_S)
            retry_timeout_s = OUTAGE_TIMEOUT_S if self._has_responded else FIRST_CONTACT_TIMEOUT_S
            try:
                response = self._session.request(
                    method,
                    self.url + path,
                    params=params,
                    json=json,
                    data=upload,
                    headers=headers,
                    timeout=(SOCKET_TIMEOUT_S, SOCKET_TIMEOUT_S + LONG_POLL_S),
                    allow_redirects=False,
                )
            except requests.RequestException as error:
                failure_message = f"Cannot reach the server at {self.url}: {_describe_root_cause(error)}."
                if is_mutation and not _is_connect_failure(error):
                    warning = _UNKNOWN_OUTCOME_WARNING
            else:
                is_proxy_failure = response.status_code >= 500 and "Humdex-Version" not in response.headers
                if is_mutation and is_proxy_failure:
                    warning = _UNKNOWN_OUTCOME_WARNING
                if response.status_code not in _RETRYABLE_STATUSES:
                    return self._parse_response(response, warning)
                error_body = (_parse_json_body(response) or {}).get("error")
                reason = error_body.get("message") if isinstance(error_body, dict) else f"{response.reason}."
                failure_message = f"The server at {self.url} cannot answer now. {reason}"
                if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
                    backoff_s = max(backoff_s, int(retry_after))
                    retry_timeout_s = max(
                        retry_timeout_s, RETRY_TIMEOUTS_BY_STATUS_S.get(response.status_code, 0)
                    )
            first_failure_at = first_failure_at or started_at
            if time.monotonic() + backoff_s - first_failure_at > retry_timeout_s:
                break
            time.sleep(backoff_s)
        raise ServerNotReachedError(failure_message + warning)

    def wait_for_job(self, job_id: str, *, stall_timeout_s: float) -> JsonObject:
        """Return the result of `job_id`. Raise if the job fails or is unchanged for `stall_timeout_s`."""
        previous_job = None
        changed_at = time.monotonic()
        while time.monotonic() - changed_at < stall_timeout_s:
            polled_at = time.monotonic()
            job = self._poll_job(job_id, min(LONG_POLL_S, stall_timeout_s))
            if job["state"] == "succeeded":
                return dict(job["result"])
            if job["state"] in ("failed", "canceled"):
                raise _build_exception(
                    job.get("error") or {"code": "canceled", "message": "The job was canceled."}
                )
            if job != previous_job:
                previous_job = job
                changed_at = time.monotonic()
            time.sleep(max(0, polled_at + _MIN_POLL_INTERVAL_S - time.monotonic()))
        raise ServerNotReachedError(
            f"The server at {self.url} has made no progress on job {job_id} for {stall_timeout_s:g} s. "
            "Check that its workers are running."
        )

    def _poll_job(self, job_id: str, wait_s: float) -> JsonObject:
        try:
            return self.send_request("GET", f"/v1/jobs/{job_id}", params={"wait": wait_s})
        except (ServerNotReachedError, DiskFullError) as error:
            raise type(error)(f"{error} Job {job_id} was accepted, and its outcome is not known.") from error

    def _add_authorization(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token.encode().decode('latin-1')}"
        else:
            _add_local_token(request)
        return request

    def _parse_response(self, response: requests.Response, warning: str) -> JsonObject:
        sound_type = response.headers.get("Humdex-Sound")
        body: JsonObject | None = (
            {"wav": response.content, "sound": sound_type} if sound_type else _parse_json_body(response)
        )
        if "Humdex-Version" not in response.headers or body is None:
            if response.status_code == 413:
                raise InputError("The file is too large for the proxy in front of the server.")
            redirect_hint = f" It points to {response.headers['Location']}" if response.is_redirect else ""
            raise ServerNotReachedError(
                f"{self.url} did not answer as a humdex server (HTTP {response.status_code})."
                f"{warning}{redirect_hint}"
            )
        self._has_responded = True
        if not response.ok:
            if body["error"]["code"] == "not_found":
                raise ServerNotReachedError(
                    f"The server has no API at {self.url}. Omit /v1 and any other route from the URL."
                )
            raise _build_exception(body["error"] | {"message": body["error"]["message"] + warning})
        return body


def _add_local_token(request: requests.PreparedRequest) -> None:
    """Authorize `request` to search, if its URL is that of this user's running API on this machine."""
    url = urlsplit(request.url or "")
    if url.scheme != "http":
        return
    port = url.port or HTTP_PORT
    for address in _LOOPBACK_ADDRESSES.get(url.hostname or "", ()):
        if token := read_local_token(address, port):
            # `localhost` has two addresses, and another program may listen on the other one.
            host = f"[{address}]" if ":" in address else address
            request.url = url._replace(netloc=f"{host}:{port}").geturl()
            request.headers["Authorization"] = f"Bearer {token}"
            return


def _parse_json_body(response: requests.Response) -> JsonObject | None:
    try:
        body = response.json()
    except ValueError:
        return None
    return body if isinstance(body, dict) else None


def _build_exception(error_body: JsonObject) -> HumdexError:
    code = error_body["code"]
    message = error_body["message"]
    if code in _ERROR_TYPES_BY_CODE:
        return _ERROR_TYPES_BY_CODE[code](message)
    needs_token = code in ("unauthorized", "forbidden")
    return ServerError(code, f"{message} Set HUMDEX_TOKEN." if needs_token else message)


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_connect_failure(error: BaseException) -> bool:
    """Return whether no connection was made. ConnectTimeoutError also covers refusals and DNS failures."""
    return any(isinstance(cause, ConnectTimeoutError) for cause in _iterate_causes(error))


def _describe_root_cause(error: BaseException) -> str:
    *_, root_cause = _iterate_causes(error)
    return str(getattr(root_cause, "strerror", None) or root_cause).rstrip(".")
