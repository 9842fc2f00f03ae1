// HTTP client: sends API requests, maps failures to messages for the user, and detects outages.

/** @import { JobStatus, SearchResult, ServerInfo } from "humdex-api" */

const UNREACHABLE_MESSAGE =
  "The server cannot be reached. Check your connection and that humdex is running, then try again.";
const TIMEOUT_MESSAGE = "The server does not answer. Check that humdex is running, then try again.";
const UNAVAILABLE_MESSAGE = "Part of the server is down. If this lasts, start humdex again.";
const UNKNOWN_OUTCOME_MESSAGE =
  "The server’s answer was lost, so it is not known whether this was done. Reload the page to see.";
const BUSY_MESSAGE = "The server is busy. Wait a few seconds, then try again.";
/** Messages that become obsolete when the server responds again. */
export const OUTAGE_MESSAGES = [UNREACHABLE_MESSAGE, TIMEOUT_MESSAGE, UNAVAILABLE_MESSAGE];
/** @type {Record<string, string | undefined>} Keyed by API error code or HTTP status. The code takes precedence. */
const ERROR_MESSAGES = {
  song_not_found: "That song is no longer in the library. Search again to see what it holds now.",
  song_changed: "That song has changed meanwhile, so nothing was done. Look at it again, then try once more.",
  job_not_found: "The server no longer knows of this request. Try again.",
  unavailable: UNAVAILABLE_MESSAGE,
  timed_out: BUSY_MESSAGE,
  401: "The server does not accept this token. Enter it anew, or scan the QR code again.",
  429: BUSY_MESSAGE,
  502: UNREACHABLE_MESSAGE,
  503: BUSY_MESSAGE,
  504: UNREACHABLE_MESSAGE,
};
const REQUEST_TIMEOUT_MS = 20_000;
const LONG_POLL_TIMEOUT_S = 10;
const MIN_UPLOAD_BYTES_PER_MS = 50;
const POLL_INTERVAL_MS = 200;
const HEALTH_CHECK_INTERVAL_MS = 1000;

/**
 * `token` is sent with each request. `server` is the response of /v1/server, or null while unauthenticated.
 * @type {{token: string, server: ServerInfo | null}}
 */
export const session = { token: "", server: null };

/** Dispatches "reconnected" at the first response after an outage, and "unauthorized" when the token is rejected. */
export const connectionEvents = new EventTarget();
let isDisconnected = false;
let healthCheckTimer = 0;

/** Returns the server's limits and access level. Throws a 401 RequestError while unauthenticated. */
export function getServerInfo() {
  if (!session.server) throw createHttpError(401);
  return session.server;
}

/** A failed request. A retry may succeed if `isTransient`, and never succeeds if `isBadInput`. */
export class RequestError extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, code?: string, isTransient?: boolean, isBadInput?: boolean}} [details]
   */
  constructor(message, { status = 0, code = "", isTransient = false, isBadInput = false } = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.isTransient = isTransient;
    this.isBadInput = isBadInput;
  }
}

/**
 * Returns a rejection handler that gives null for a RequestError with one of `codes`, and rethrows other errors.
 * @param {...string} codes
 */
export function ignoreErrorCodes(...codes) {
  return (/** @type {unknown} */ error) => {
    if (error instanceof RequestError && codes.includes(error.code)) return null;
    throw error;
  };
}

/**
 * @typedef {object} RequestOptions
 * @property {string} [method]
 * @property {string | FormData} [body]
 * @property {AbortSignal} [signal] Aborts the request, which then rejects with the signal's reason.
 * @property {number} [timeoutMs] Covers the whole response, including its body.
 * @property {string} [token] Overrides the session's token.
 * @property {string} [idempotencyKey] POST requests with the same key create only one job.
 */

/**
 * Sends a request, and returns the response body: parsed if it is JSON, and otherwise a Blob.
 * @param {string} path
 * @param {RequestOptions} [options]
 * @returns {Promise<any>}
 */
export async function fetchContent(path, options) {
  return (await sendRequest(path, options)).content;
}

/**
 * Sends a request, and returns the response's body and headers. Throws a RequestError on failure.
 * @param {string} path
 * @param {RequestOptions} [options]
 * @returns {Promise<{content: any, headers: Headers}>}
 */
export async function sendRequest(path, options = {}) {
  const { method = "GET", body, signal, timeoutMs = REQUEST_TIMEOUT_MS, token = session.token } = options;
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  // A browser or a proxy may resend a request. The key prevents a duplicate job.
  if (method === "POST") headers.set("Idempotency-Key", options.idempotencyKey ?? generateKey());
  const isMutation = method !== "GET" && !path.startsWith("/v1/queries");
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abortRequest = () => controller.abort();
  const timer = setTimeout(abortRequest, timeoutMs);
  signal?.addEventListener("abort", abortRequest);
  let response, content;
  try {
    response = await fetch(path, { method, body, headers, signal: controller.signal });
    const isJson = response.headers.get("Content-Type")?.includes("json");
    content = await (isJson ? response.json() : response.blob());
  } catch {
    signal?.throwIfAborted();
    updateConnectionState(true);
    const message = controller.signal.aborted ? TIMEOUT_MESSAGE : UNREACHABLE_MESSAGE;
    throw new RequestError(isMutation ? UNKNOWN_OUTCOME_MESSAGE : message, { isTransient: true });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abortRequest);
  }
  const error = response.ok ? null : createHttpError(response.status, content.error);
  updateConnectionState(OUTAGE_MESSAGES.includes(error?.message ?? ""));
  if (!error) return { content, headers: response.headers };
  if (error.status === 401 && !("token" in options) && session.server) {
    connectionEvents.dispatchEvent(new Event("unauthorized"));
  }
  const isProxyError = error.status >= 500 && !content.error;
  throw isMutation && isProxyError ? new RequestError(UNKNOWN_OUTCOME_MESSAGE) : error;
}

/**
 * Returns the RequestError for an error response.
 * @param {number} status The HTTP status code.
 * @param {{code?: string, message?: string}} [apiError] The `error` field of the response body.
 */
export function createHttpError(
  status,
  { code = "", message = `The server answered with error ${status}. Try again.` } = {},
) {
  const userMessage = ERROR_MESSAGES[code] ?? ERROR_MESSAGES[status] ?? message;
  const isTransient = [...OUTAGE_MESSAGES, BUSY_MESSAGE].includes(userMessage);
  return new RequestError(userMessage, { status, code, isTransient, isBadInput: status === 400 || status === 413 });
}

/**
 * Schedules a health check during an outage, and dispatches "reconnected" at its end.
 * @param {boolean} isOutage Whether the latest request failed because of an outage.
 */
function updateConnectionState(isOutage) {
  const hasReconnected = isDisconnected && !isOutage;
  isDisconnected = isOutage;
  clearTimeout(healthCheckTimer);
  if (isOutage) healthCheckTimer = setTimeout(() => fetchContent("/healthz").catch(() => {}), HEALTH_CHECK_INTERVAL_MS);
  if (hasReconnected) connectionEvents.dispatchEvent(new Event("reconnected"));
}

/**
 * Resolves after `delayMs`, or as soon as `signal` is aborted.
 * @param {number} delayMs
 * @param {AbortSignal} [signal]
 */
export function sleep(delayMs, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, signal?.aborted ? 0 : delayMs);
    signal?.addEventListener("abort", resolve);
  });
}

/** Returns 128 random bits as hexadecimal digits. */
export function generateKey() {
  return [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @typedef {Record<string, string | number | boolean>} FormFields */

/**
 * Posts `hums` and `fields` as a multipart form, with a timeout that grows with their size. Returns the job.
 * @param {string} path
 * @param {Blob[]} hums
 * @param {FormFields} fields
 * @param {Pick<RequestOptions, "signal" | "idempotencyKey">} options
 */
export async function postHums(path, hums, fields, options) {
  const totalBytes = hums.reduce((sum, hum) => sum + hum.size, 0);
  const maxBytes = getServerInfo().max_query_bytes;
  if (totalBytes > maxBytes) {
    const limit = `${(maxBytes / 2 ** 20).toLocaleString()} MiB`;
    throw new RequestError(`That is over the server’s limit of ${limit}. Choose a smaller file.`, { isBadInput: true });
  }
  const body = new FormData();
  for (const hum of hums) body.append("audio", hum, "audio");
  for (const [name, value] of Object.entries(fields)) body.append(name, String(value));
  const timeoutMs = REQUEST_TIMEOUT_MS + totalBytes / MIN_UPLOAD_BYTES_PER_MS;
  return fetchContent(path, { ...options, method: "POST", body, timeoutMs });
}

/**
 * Submits a query and returns its result. Polls the job only if the first response does not include the result.
 * @param {Blob[]} takes
 * @param {FormFields} fields
 * @param {AbortSignal} signal
 * @returns {Promise<SearchResult>}
 */
export async function fetchSearchResult(takes, fields, signal) {
  let job = await postHums(`/v1/queries?wait=${LONG_POLL_TIMEOUT_S}`, takes, fields, { signal });
  while (!isJobFinished(job)) {
    await sleep(POLL_INTERVAL_MS);
    job = await fetchContent(`/v1/jobs/${job.id}?wait=${LONG_POLL_TIMEOUT_S}`, { signal });
  }
  return getJobResult(job);
}

/** @param {JobStatus} job */
export const isJobFinished = ({ state }) => state !== "queued" && state !== "running";

/**
 * Returns the result of a finished `job`. Throws a RequestError if it failed or was canceled.
 * @param {JobStatus} job
 * @returns {any}
 */
export function getJobResult(job) {
  if (job.state === "succeeded") return job.result;
  throw job.state === "failed" ? createJobError(job) : new RequestError("The job was canceled. Try again.");
}

/**
 * Returns the RequestError for a failed `job`. For bad input, its message says how to correct the input.
 * @param {any} job
 */
export function createJobError({ kind, name, error: { code, message } }) {
  if (code !== "bad_input") return new RequestError(ERROR_MESSAGES[code] ?? message);
  const isHum = kind === "query" || name === "hum";
  const formats = isHum ? "a recording, such as an M4A, MP3 or WAV file" : "a recording, score, MIDI file or ring tone";
  const advice = message.includes("than the limit") ? "Cut it shorter." : `Choose ${formats}.`;
  return new RequestError(`That file cannot be used: ${message.replace(/\.$/, "")}. ${advice}`, { isBadInput: true });
}
