// The retry policy of an upload's requests, and the wait reason that the upload report shows meanwhile.

import { session } from "./api.js";
import { state } from "./library-state.js";
import { retryRequest } from "./retry.js";
import { scheduleUploadRender } from "./upload-report.js";

/** @import { RequestError } from "./api.js" */
/** @typedef {keyof typeof state.waitReasons} UploadTask */

const RETRY_DELAY_MS = 1000;
const OUTAGE_WAIT_REASON = "Waiting for the server. This goes on by itself.";
/** @type {Record<string, string | undefined>} Keyed by API error code. */
const WAIT_REASONS = {
  disk_full: "Waiting: the server’s disk is full. This goes on once there is room.",
  queue_full: "Waiting until the server has fewer files to read.",
};

/**
 * Calls `attemptRequest` until it succeeds or fails with bad input. Pauses while the session lacks write access.
 * @template T
 * @param {UploadTask} task The task whose wait reason is set between attempts.
 * @param {() => Promise<T>} attemptRequest
 * @returns {Promise<T>}
 */
export function runUploadRequest(task, attemptRequest) {
  return retryRequest(attemptRequest, {
    isRetryable: (error) => !error.isBadInput,
    getDelayMs: () => RETRY_DELAY_MS,
    isPaused: () => session.server?.access !== "write",
    onRetry: (error) => setWaitReason(task, describeWaitReason(error)),
  }).finally(() => setWaitReason(task, ""));
}

/** @param {RequestError} error */
export const describeWaitReason = ({ code, isTransient, message }) =>
  WAIT_REASONS[code] ?? (isTransient ? OUTAGE_WAIT_REASON : `Waiting: ${message}`);

/**
 * @param {UploadTask} task
 * @param {string} reason Empty if the task is not waiting.
 */
export function setWaitReason(task, reason) {
  state.waitReasons[task] = reason;
  scheduleUploadRender();
}
