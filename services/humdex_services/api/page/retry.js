// The page's retry loop. Each caller supplies a policy.

import { RequestError, sleep } from "./api.js";

/**
 * @typedef {object} RetryPolicy
 * @property {(error: RequestError) => boolean} isRetryable
 * @property {(attemptIndex: number) => number} getDelayMs Returns the delay after the attempt with that index.
 * @property {() => boolean} [isPaused] While it returns true, attempts are skipped.
 * @property {(error: RequestError) => void} [onRetry] Receives each retryable error, before the delay.
 * @property {AbortSignal} [signal] Once it is aborted, there is no delay between attempts.
 */

/**
 * Calls `attemptRequest` until it succeeds, and returns its result. Rethrows an error that is not retryable.
 * @template T
 * @param {(attemptIndex: number) => Promise<T>} attemptRequest `attemptIndex` starts at 0.
 * @param {RetryPolicy} policy
 * @returns {Promise<T>}
 */
export async function retryRequest(attemptRequest, { isRetryable, getDelayMs, isPaused, onRetry, signal }) {
  for (let attemptIndex = 0; ; attemptIndex++) {
    try {
      if (!isPaused?.()) return await attemptRequest(attemptIndex);
    } catch (error) {
      if (!(error instanceof RequestError && isRetryable(error))) throw error;
      onRetry?.(error);
    }
    await sleep(getDelayMs(attemptIndex), signal);
  }
}
