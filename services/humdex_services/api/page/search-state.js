// The state of the search view. search-controller.js and hum-confirmation.js change it, and search.js renders it.

/** @import { Match, SearchResult } from "humdex-api" */

/**
 * One recording or file in a query.
 * @typedef {object} Take
 * @property {Blob} audio
 * @property {boolean} [isSilent]
 * @property {string} [liveSessionId] Set for a live search, to which the server applies a stricter match rule.
 * @property {number} [durationS] Set for a take that the page recorded.
 */

/**
 * A song that the user excluded from a query. `isHumRemoved` refers to the hum in `match.confirmed_hum_id`.
 * @typedef {{match: Match, isHumRemoved?: boolean}} Exclusion
 */

/**
 * @typedef {object} Query
 * @property {string} id Unchanged when takes, a hint or exclusions are added, because the target song is the same.
 * @property {Take[]} takes
 * @property {string} hint
 * @property {Exclusion[]} exclusions
 */

/** @typedef {{query: Query, result: SearchResult}} CompletedSearch */

/**
 * With an `idempotencyKey` but no `jobId`, the request was sent and the server may have received it.
 * @typedef {{audio: Blob, idempotencyKey?: string, jobId?: string}} HumUpload
 */

/**
 * The process of storing a query's hums for a song. It may continue after another search is displayed.
 * @typedef {object} Confirmation
 * @property {string} queryId
 * @property {Match} match
 * @property {HumUpload[]} hums
 * @property {"prompting" | "uploading" | "queued" | "processing" | "stored" | "duplicate" | "failed"
 *   | "undoing" | "undoFailed" | "undone"} status
 * @property {Confirmation["status"]} [seenStatus] The status when the latest new query started.
 * @property {string} errorMessage
 */

export const state = {
  /** @type {"idle" | "opening" | "recording" | "searching"} "opening" waits for the microphone. */
  phase: "idle",
  canWrite: false,
  /** Whether to record five seconds and then search once, in place of a live search. */
  isFixedDuration: false,
  /** The value of the hint input, which may not have been submitted. */
  hint: "",
  /** @type {number[]} The RMS level of each bar of the level meter, from 0 to 1. */
  levels: [],
  /** @type {Match[]} The results of the latest partial query. */
  interimMatches: [],
  /** @type {"" | "silence" | "server"} */
  recordingWarning: "",
  /** True just after a layout change, when a tap was probably aimed at the previous layout. */
  isInputBlocked: false,
  /** After the first result, the record button stays small, so that it does not move between taps. */
  hasShownResult: false,
  /** @type {CompletedSearch | null} */
  currentSearch: null,
  /** @type {CompletedSearch | null} Hidden during a new query, and restored if that gives no result. */
  previousSearch: null,
  /** @type {Query | null} A query that is in flight, or that failed and can be retried. */
  pendingQuery: null,
  /** @type {Confirmation[]} */
  confirmations: [],
};

let onStateChange = () => {};

/** @param {() => void} listener Called after each `updateState` and `updateObject`. */
export function setStateListener(listener) {
  onStateChange = listener;
}

/** @param {Partial<typeof state>} changes */
export function updateState(changes) {
  updateObject(state, changes);
}

/**
 * Assigns `changes` to `target`, which is the state or an object in it, and calls the state listener.
 * @template {object} T
 * @param {T} target
 * @param {Partial<T>} changes
 */
export function updateObject(target, changes) {
  Object.assign(target, changes);
  onStateChange();
}

/**
 * Returns the takes of `search` in which the server found a melody.
 * @param {CompletedSearch} search
 */
export function getUsedTakes({ query, result }) {
  return query.takes.filter((_, index) => !result.unused_takes.includes(index + 1));
}
