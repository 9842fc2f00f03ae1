// The upload queue: enqueues the music in a directory tree, uploads each file, and polls its job for the outcome.

import { createJobError, fetchContent, generateKey, sleep } from "./api.js";
import { scanDirectory } from "./directory-scan.js";
import { getErrorMessage, showCaughtError } from "./dom.js";
import { UNREADABLE_MESSAGE, uploadFile } from "./file-upload.js";
import { getUploadItems, state } from "./library-state.js";
import { renderUpload, scheduleUploadRender } from "./upload-report.js";
import { runUploadRequest } from "./upload-retry.js";

/** @import { AddResult, JobPage, JobStatus, SongResult } from "humdex-api" */
/** @import { DirectoryScan } from "./directory-scan.js" */
/** @import { Directory } from "./file-input.js" */
/** @import { UploadItem } from "./library-state.js" */

const JOBS_PER_POLL = 100;
const JOBS_PER_PAGE = 1000;
const LONG_POLL_TIMEOUT_S = 2;
const POLL_INTERVAL_MS = 200;
const CONFIRMED_HUM_JOB_NAME = "hum";

/** Dispatches "finished" when at least one job has finished. */
export const uploadEvents = new EventTarget();
let uploadController = new AbortController();

// At most one upload and one long poll are in flight, because a browser opens only six connections to a server.
const scheduleUploads = serializeCalls(uploadWaitingFiles);
const scheduleJobPolling = serializeCalls(pollJobs);

/**
 * Enqueues the music below `root`. If the previous upload was interrupted, its unsent and failed files are
 * enqueued again, and its other files are skipped.
 * @param {Directory} root
 */
export async function enqueueDirectory(root) {
  const isResuming = getUploadItems("unsent").length > 0;
  if (!isResuming && !state.activeScanCount && !getUploadItems("waiting", "sending", "accepted").length) clearUpload();
  const previousItems = new Map(
    isResuming ? state.upload.files.map((item) => [`${item.sizeBytes} ${item.path}`, item]) : [],
  );
  const { signal } = uploadController;
  state.activeScanCount++;
  renderUpload();
  try {
    for await (const scan of scanDirectory(root)) {
      if (signal.aborted) break;
      enqueueScannedFiles(scan, previousItems);
      if (!isResuming) state.upload.passedOver += scan.nonMusicCount;
      scheduleUploads();
    }
    if (!state.upload.files.length && !signal.aborted) {
      throw new Error("No music was found there. Choose a folder with recordings, scores, MIDI files or ring tones.");
    }
  } finally {
    state.activeScanCount--;
    renderUpload();
  }
}

/**
 * Enqueues one directory's music files, and records its unreadable and ignored files.
 * @param {DirectoryScan} scan
 * @param {Map<string, UploadItem>} previousItems Keyed by size in bytes and path. An unread file has size 0.
 */
function enqueueScannedFiles({ pathSegments, musicFiles, unreadableNames, ignoredFiles }, previousItems) {
  const buildPath = (/** @type {string} */ name) => [...pathSegments, name].join("/");
  for (const { file, cueSheet } of musicFiles) {
    const path = buildPath(file.name);
    const item =
      previousItems.get(`${file.size} ${path}`) ?? previousItems.get(`0 ${path}`) ?? addUploadItem(path, file.size);
    // The previous idempotency key would return the failed job.
    if (item.stage === "failed" || item.stage === "ignored") {
      Object.assign(item, { sizeBytes: file.size, key: generateKey(), jobId: "" });
    } else if (item.stage !== "unsent") continue;
    item.source = { file, fields: { name: file.name, folders: pathSegments.join("/"), cue_sheet: cueSheet } };
    setStage(item, "waiting");
  }
  for (const path of unreadableNames.map(buildPath)) {
    if (!previousItems.has(`0 ${path}`)) setStage(addUploadItem(path), "failed", UNREADABLE_MESSAGE);
  }
  for (const { name, reason } of ignoredFiles) {
    if (!previousItems.has(`0 ${buildPath(name)}`)) setStage(addUploadItem(buildPath(name)), "ignored", reason);
  }
}

/** Aborts the directory scans and the request in flight, and marks the waiting files as unsent. */
export function stopUpload() {
  uploadController.abort();
  uploadController = new AbortController();
  for (const item of getUploadItems("waiting")) setStage(item, "unsent");
}

/** Enqueues the unsent files that the page can still read. */
export function enqueueUnsentFiles() {
  for (const item of getUploadItems("unsent")) if (item.source) setStage(item, "waiting");
  scheduleUploads();
}

export function clearUpload() {
  state.upload = { files: [], passedOver: 0 };
  renderUpload();
}

/** Resumes the upload from before a page reload, and tracks the unfinished jobs of other tabs and clients. */
export async function resumeUpload() {
  for (const item of getUploadItems("waiting")) if (!item.source) setStage(item, "unsent");
  renderUpload();
  scheduleJobPolling();
  await scheduleUploads();
  // Queued jobs are listed first, so that a job that starts between the requests is listed twice and not missed.
  const jobs = [await fetchSongJobs("queued"), await fetchSongJobs("running")].flat();
  if (getUploadItems("sending").length) return; // `jobs` may include that file's job, whose id is not yet known.
  const trackedJobIds = new Set(state.upload.files.map((item) => item.jobId));
  for (const job of jobs.sort((left, right) => left.created_at - right.created_at)) {
    if (!trackedJobIds.has(job.id)) setStage(Object.assign(addUploadItem(job.name), { jobId: job.id }), "accepted");
    trackedJobIds.add(job.id);
  }
  scheduleJobPolling();
}

/**
 * Returns all song import jobs in `jobState`, except those of confirmed hums.
 * @param {JobStatus["state"]} jobState
 */
async function fetchSongJobs(jobState) {
  /** @type {JobStatus[]} */
  const jobs = [];
  for (let offset = /** @type {number | null} */ (0); offset !== null;) {
    const path = `/v1/jobs?state=${jobState}&limit=${JOBS_PER_PAGE}&offset=${offset}`;
    /** @type {JobPage} */
    const page = await runUploadRequest("scanning", () => fetchContent(path));
    jobs.push(...page.jobs);
    offset = page.next_offset;
  }
  return jobs.filter((job) => job.kind === "song" && job.name !== CONFIRMED_HUM_JOB_NAME);
}

/** Uploads the waiting files one at a time, starting with a file that was in flight at a page reload. */
async function uploadWaitingFiles() {
  for (;;) {
    const item = getUploadItems("sending")[0] ?? getUploadItems("waiting")[0];
    if (!item) return;
    state.uploadedFraction = 0;
    setStage(item, "sending");
    try {
      const { jobId = "", errorMessage } = await uploadFile(item, uploadController.signal);
      item.jobId = jobId;
      setStage(item, jobId ? "accepted" : "unsent", errorMessage);
    } catch (error) {
      setStage(item, "failed", getErrorMessage(error));
    }
    scheduleJobPolling();
  }
}

/** Polls until every accepted file's job has finished. */
async function pollJobs() {
  for (; getUploadItems("accepted").length; await sleep(POLL_INTERVAL_MS)) {
    await runUploadRequest("polling", pollOldestJobs);
  }
}

/** Updates the JOBS_PER_POLL oldest accepted files, which suffices because the server runs jobs in FIFO order. */
async function pollOldestJobs() {
  const items = getUploadItems("accepted").slice(0, JOBS_PER_POLL);
  /** @type {JobPage} */
  const { jobs } = await fetchContent(`/v1/jobs?limit=${JOBS_PER_POLL}&ids=${items.map((item) => item.jobId)}`);
  for (const item of items) setStage(item, ...getJobOutcome(jobs.find((job) => job.id === item.jobId)));
  if (items.some((item) => item.stage !== "accepted")) uploadEvents.dispatchEvent(new Event("finished"));
  else await fetchContent(`/v1/jobs/${items[0].jobId}?wait=${LONG_POLL_TIMEOUT_S}`);
}

/**
 * Returns the stage and the note for the file of `job`.
 * @param {JobStatus | undefined} job Undefined if the server has no record of the job.
 * @returns {[UploadItem["stage"], string]}
 */
function getJobOutcome(job) {
  if (!job) return ["failed", "The server no longer knows what became of it. Look for it in the list."];
  if (job.state === "failed") return ["failed", createJobError(job).message];
  if (job.state === "canceled") return ["failed", "Its job was canceled. Choose it again to add it."];
  if (job.state !== "succeeded") return ["accepted", ""];
  const { results } = /** @type {SongResult} */ (job.result);
  const getResults = (/** @type {AddResult["status"]} */ status) =>
    results.filter((result) => result.status === status);
  const addedCount = getResults("added").length;
  const failures = getResults("failed");
  const stage = failures.length ? "failed" : addedCount ? "added" : "skipped";
  if (results.length === 1) {
    return [stage, [addedCount ? `Added as “${results[0].title}”.` : "", results[0].reason].filter(Boolean).join(" ")];
  }
  const summary = `Tunes added: ${addedCount}. Skipped: ${getResults("skipped").length}.`;
  return [stage, failures.length ? `${summary} Failed: ${failures.length} (${failures[0].reason}).` : summary];
}

/**
 * Appends an unsent item to the upload, and returns it.
 * @param {string} path
 */
function addUploadItem(path, sizeBytes = 0) {
  /** @type {UploadItem} */
  const item = { path, sizeBytes, stage: "unsent", note: "", key: generateKey(), jobId: "" };
  state.upload.files.push(item);
  return item;
}

/**
 * @param {UploadItem} item
 * @param {UploadItem["stage"]} stage
 */
function setStage(item, stage, note = "") {
  Object.assign(item, { stage, note });
  scheduleUploadRender();
}

/**
 * Returns a function that runs `task` after all its previous runs have settled. Errors are shown on the page.
 * @param {() => Promise<void>} task
 */
function serializeCalls(task) {
  let lastRun = Promise.resolve();
  return () => {
    lastRun = lastRun.then(task).catch(showCaughtError);
    return lastRun;
  };
}
