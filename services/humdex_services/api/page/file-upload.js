// Uploads one file, with retries that create at most one job.

import { createHttpError, fetchContent, RequestError, session } from "./api.js";
import { state } from "./library-state.js";
import { retryRequest } from "./retry.js";
import { scheduleUploadRender } from "./upload-report.js";
import { describeWaitReason, runUploadRequest, setWaitReason } from "./upload-retry.js";

/** @import { Accepted, Failure, JobPage } from "humdex-api" */
/** @import { UploadItem } from "./library-state.js" */

const MAX_FAILURE_COUNT = 3;
const INITIAL_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const STALL_TIMEOUT_MS = 60_000;
/** These errors concern the server's state and not the file, so they do not count towards MAX_FAILURE_COUNT. */
const UNCOUNTED_ERROR_CODES = ["disk_full", "queue_full", "unavailable", "unauthorized"];
const CONNECTION_LOST_MESSAGE = "The connection broke off. Check it, then send the file again.";
export const UNREADABLE_MESSAGE = "The browser cannot read it. Check that it is still there, then choose it again.";

/**
 * Uploads `item` and returns its `jobId`. After MAX_FAILURE_COUNT failures or an abort, returns the last
 * `errorMessage` instead. Throws if the file is unreadable or invalid.
 * Each retry first looks up the idempotency key, which waits out an outage, so any outage counts as one failure.
 * @param {UploadItem} item Without a `source`, its request may have been in flight at a page reload.
 * @param {AbortSignal} signal
 * @returns {Promise<{jobId?: string, errorMessage?: string}>}
 */
export function uploadFile(item, signal) {
  let failureCount = 0;
  let errorMessage = "";

  /** @param {number} attemptIndex */
  async function attemptUpload(attemptIndex) {
    if (attemptIndex > 0) {
      /** @type {JobPage} */
      const { jobs } = await runUploadRequest("uploading", () => fetchContent(`/v1/jobs?key=${item.key}`));
      if (jobs.length) return { jobId: jobs[0].id };
      if (signal.aborted || failureCount >= MAX_FAILURE_COUNT) return { errorMessage };
    }
    if (!item.source) throw new RequestError(CONNECTION_LOST_MESSAGE);
    return { jobId: await postFile(item.source, item.key, signal) };
  }

  return retryRequest(attemptUpload, {
    isRetryable: (error) => !error.isBadInput,
    getDelayMs: (attemptIndex) => Math.min(INITIAL_BACKOFF_MS * 2 ** attemptIndex, MAX_BACKOFF_MS),
    signal,
    onRetry(error) {
      if (!UNCOUNTED_ERROR_CODES.includes(error.code)) failureCount++;
      if (item.source && !signal.aborted) {
        errorMessage = error.message;
        setWaitReason("uploading", describeWaitReason(error));
      }
    },
  });
}

/**
 * Posts a file to /v1/songs and returns the job's id. Uses XMLHttpRequest because fetch has no upload progress
 * events, which distinguish a slow upload from a stalled one.
 * @param {NonNullable<UploadItem["source"]>} source
 * @param {string} idempotencyKey
 * @param {AbortSignal} signal
 * @returns {Promise<string>}
 */
async function postFile({ file, fields }, idempotencyKey, signal) {
  const maxBytes = session.server?.max_upload_bytes ?? Infinity;
  if (file.size > maxBytes) throw createSizeError(`the server’s limit of ${maxBytes / 2 ** 20} MiB`);
  // XMLHttpRequest would report an unreadable file as a network error.
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Error(UNREADABLE_MESSAGE)));
  const body = new FormData();
  body.append("audio", file, "audio");
  for (const [name, value] of Object.entries(fields)) body.append(name, value);

  const request = new XMLHttpRequest();
  const abortRequest = () => request.abort();
  let stallTimer = setTimeout(abortRequest, STALL_TIMEOUT_MS);
  request.upload.onprogress = ({ loaded, total }) => {
    clearTimeout(stallTimer);
    stallTimer = setTimeout(abortRequest, STALL_TIMEOUT_MS);
    state.uploadedFraction = total ? loaded / total : 0;
    scheduleUploadRender();
  };
  request.open("POST", "/v1/songs");
  request.responseType = "json";
  request.setRequestHeader("Authorization", `Bearer ${session.token}`);
  request.setRequestHeader("Idempotency-Key", idempotencyKey);
  signal.addEventListener("abort", abortRequest);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(body);
  });
  signal.removeEventListener("abort", abortRequest);
  clearTimeout(stallTimer);

  /** @type {Partial<Accepted & Failure>} */
  const { id, error } = request.response ?? {};
  if (id) return id;
  if (request.status === 413) throw createSizeError("the limit of the server, or of a proxy before it");
  throw request.status >= 400
    ? createHttpError(request.status, error)
    : new RequestError(CONNECTION_LOST_MESSAGE, { isTransient: true });
}

/** @param {string} limitDescription */
const createSizeError = (limitDescription) => new Error(`It is over ${limitDescription}. Choose a smaller file.`);
