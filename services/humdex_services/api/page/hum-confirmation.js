// Stores a confirmed hum as a reference of its song, and undoes that.

import { fetchContent, generateKey, getJobResult, isJobFinished, postHums, RequestError, sleep } from "./api.js";
import { removeHumByDigest } from "./confirmed-hums.js";
import { getErrorMessage } from "./dom.js";
import { retryRequest } from "./retry.js";
import { getUsedTakes, state, updateObject, updateState } from "./search-state.js";

/** @import { AddResult, JobStatus, Match } from "humdex-api" */
/** @import { RetryPolicy } from "./retry.js" */
/** @import { CompletedSearch, Confirmation, HumUpload } from "./search-state.js" */

const POLL_INTERVAL_MS = 500;
/** Above this confidence, a song is more probable than all others together. The client has the same constant. */
const LIKELY_CONFIDENCE = 0.5;
const INVALID_AUDIO = new Blob(["no sound"]);
/** @type {Confirmation["status"][]} */
const IN_PROGRESS_STATUSES = ["uploading", "queued", "processing", "undoing"];
/** @type {RetryPolicy} The server processes an accepted hum during an outage, so a transient error is no failure. */
const RETRY_POLICY = { isRetryable: (error) => error.isTransient, getDelayMs: () => POLL_INTERVAL_MS };

/** @param {Confirmation} confirmation */
export const isInProgress = ({ status }) => IN_PROGRESS_STATUSES.includes(status);

/** @param {Confirmation} confirmation */
const isWaitingForJob = ({ status }) => status === "queued" || status === "processing";

/**
 * Returns whether the hum is stored or may be, that is, the user has approved it and has not undone that.
 * @param {Confirmation} confirmation
 */
const isSubmitted = ({ status }) => status !== "prompting" && status !== "undone";

/**
 * Returns whether the hum of `search` has been submitted for a song. A hum can belong to only one song.
 * @param {CompletedSearch} search
 */
export function isConfirmed({ query }) {
  return state.confirmations.some((confirmation) => confirmation.queryId === query.id && isSubmitted(confirmation));
}

export function discardUnsubmittedConfirmations() {
  updateState({ confirmations: state.confirmations.filter(isSubmitted) });
}

export function markConfirmationsSeen() {
  for (const confirmation of state.confirmations) confirmation.seenStatus = confirmation.status;
}

/** Discards the finished confirmations whose status has not changed since `markConfirmationsSeen`. */
export function discardSeenConfirmations() {
  updateState({
    confirmations: state.confirmations.filter(
      (confirmation) => isInProgress(confirmation) || confirmation.status !== confirmation.seenStatus,
    ),
  });
}

/**
 * Stores the takes that fit `match`, or the last take if none fits. Prompts first unless `match` was the likely result.
 * @param {CompletedSearch} search
 * @param {Match} match
 */
export function confirmMatch(search, match) {
  const { id: queryId, takes } = search.query;
  const fittingTakes = match.takes.map((takeNumber) => takes[takeNumber - 1]);
  const hums = (fittingTakes.length ? fittingTakes : getUsedTakes(search).slice(-1)).map(({ audio }) => ({ audio }));
  /** @type {Confirmation} */
  const confirmation = { queryId, match, hums, status: "prompting", errorMessage: "" };
  updateState({ confirmations: [...state.confirmations.filter((other) => other.queryId !== queryId), confirmation] });
  const isLikely = match.confidence > LIKELY_CONFIDENCE && !match.confirmed_hum_id && !search.result.partial;
  if (fittingTakes.length && isLikely) storeHums(confirmation);
}

/**
 * Uploads the hums of `confirmation` and waits for their jobs. A call after a failure resumes at the failed hum.
 * @param {Confirmation} confirmation
 */
export async function storeHums(confirmation) {
  const { match, hums } = confirmation;
  /** @param {JobStatus} job */
  const onPending = (job) =>
    isWaitingForJob(confirmation) &&
    updateObject(confirmation, { status: job.state === "queued" ? "queued" : "processing" });
  updateObject(confirmation, { status: "uploading", errorMessage: "" });
  try {
    // All hums are uploaded before any job is awaited, so that the user may close the page while they are queued.
    for (const hum of hums) {
      hum.idempotencyKey ??= generateKey();
      hum.jobId ??= await submitHum(match.id, hum.audio, hum.idempotencyKey);
    }
    updateObject(confirmation, { status: "processing" });
    let isAnyAdded = false;
    for (const hum of hums) {
      const job = await waitForJob(String(hum.jobId), onPending);
      if (job.state !== "succeeded") hum.idempotencyKey = hum.jobId = undefined;
      if (getAddResult(job).status === "added") isAnyAdded = true;
    }
    if (isWaitingForJob(confirmation)) updateObject(confirmation, { status: isAnyAdded ? "stored" : "duplicate" });
  } catch (error) {
    if (isWaitingForJob(confirmation) || confirmation.status === "uploading") {
      updateObject(confirmation, { status: "failed", errorMessage: getErrorMessage(error) });
    }
  }
}

/**
 * Cancels the pending jobs of `confirmation`, and removes the hums that it stored.
 * @param {Confirmation} confirmation
 */
export async function undoConfirmation(confirmation) {
  updateObject(confirmation, { status: "undoing", errorMessage: "" });
  try {
    for (const hum of confirmation.hums)
      await retryRequest(() => rollBackHum(confirmation.match.id, hum), RETRY_POLICY);
    updateObject(confirmation, { status: "undone" });
  } catch (error) {
    const isSongMissing = error instanceof RequestError && error.code === "song_not_found";
    updateObject(
      confirmation,
      isSongMissing ? { status: "undone" } : { status: "undoFailed", errorMessage: getErrorMessage(error) },
    );
  }
}

/**
 * Posts a hum, and returns the id of the job for `idempotencyKey`.
 * @param {string} songId
 * @param {Blob} audio
 * @param {string} idempotencyKey
 * @returns {Promise<string>}
 */
async function submitHum(songId, audio, idempotencyKey) {
  return (await postHums(`/v1/songs/${songId}/hums`, [audio], {}, { idempotencyKey })).id;
}

/**
 * Cancels the job of `hum`, and removes the reference if the job has added it. Idempotent.
 * @param {string} songId
 * @param {HumUpload} hum
 */
async function rollBackHum(songId, hum) {
  if (!hum.idempotencyKey) return;
  // Repeating the POST is the only lookup of a hum's job by key. With invalid audio, it cannot store a new hum.
  const jobId = hum.jobId ?? (await submitHum(songId, INVALID_AUDIO, hum.idempotencyKey));
  await fetchContent(`/v1/jobs/${jobId}`, { method: "DELETE" });
  const job = await waitForJob(jobId);
  if (job.state !== "succeeded") return;
  const { status, sha256 } = getAddResult(job);
  if (status === "added") await removeHumByDigest(songId, sha256);
}

/**
 * Polls a job until it finishes. A long poll would occupy one of the browser's six connections for a whole import.
 * @param {string} jobId
 * @param {(job: JobStatus) => void} [onPending] Called after each poll that finds the job unfinished.
 * @returns {Promise<JobStatus>}
 */
async function waitForJob(jobId, onPending) {
  for (; ; await sleep(POLL_INTERVAL_MS)) {
    const job = await retryRequest(() => fetchContent(`/v1/jobs/${jobId}`), RETRY_POLICY);
    if (isJobFinished(job)) return job;
    onPending?.(job);
  }
}

/**
 * @param {JobStatus} job
 * @returns {AddResult}
 */
const getAddResult = (job) => getJobResult(job).results[0];
