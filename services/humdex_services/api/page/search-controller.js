// Runs a search from a recording, a file or a hint. Each new operation aborts the one in progress.

import { fetchSearchResult, generateKey, getServerInfo, RequestError } from "./api.js";
import { removeHumById } from "./confirmed-hums.js";
import {
  discardSeenConfirmations,
  discardUnsubmittedConfirmations,
  markConfirmationsSeen,
} from "./hum-confirmation.js";
import { BAR_DURATION_S } from "./level-meter.js";
import { createPartialQueryScheduler } from "./live-search.js";
import { stopPlayback } from "./player.js";
import { recordAudio } from "./recorder.js";
import { getUsedTakes, state, updateObject, updateState } from "./search-state.js";

/** @import { Match, SearchResult } from "humdex-api" */
/** @import { SampleBuffer } from "./sample-buffer.js" */
/** @import { CompletedSearch, Exclusion, Query, Take } from "./search-state.js" */

export const FIXED_DURATION_S = 5;
const MIN_TAKE_DURATION_S = 1;
const SILENCE_WARNING_DELAY_S = 3;
const INPUT_BLOCK_MS = 500;
const DURATION_TOLERANCE_S = 0.05;
const MATCH_COUNT = 5;
const SILENCE_MESSAGE = "Nothing was heard. Check that the microphone is not muted, then hum closer to it.";
const NO_MELODY_MESSAGE = "No melody was heard. Hum “da da da” for a few seconds, close to the microphone.";
const TOO_SHORT_MESSAGE = "That was too short to search for. Tap once, and then hum for a few seconds.";

let operationController = new AbortController();
let recordingController = new AbortController();

/**
 * Aborts the operation in progress, runs `operation`, and returns to the idle phase unless it was aborted in turn.
 * @param {(signal: AbortSignal) => Promise<void>} operation
 */
async function replaceOperation(operation) {
  operationController.abort();
  recordingController.abort();
  stopPlayback();
  operationController = new AbortController();
  const { signal } = operationController;
  try {
    await operation(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (!signal.aborted) enterIdlePhase();
  }
}

/** Enters the idle phase, and restores the previous search if the new one gave no result and cannot be retried. */
function enterIdlePhase() {
  if (state.previousSearch && !state.pendingQuery) {
    updateState({ currentSearch: state.previousSearch, previousSearch: null });
  }
  updateState({ phase: "idle", interimMatches: [] });
}

/** Aborts the recording or query in progress. */
export function cancelSearch() {
  return replaceOperation(async () => {});
}

/** Starts a recording when idle, stops it when recording, and otherwise cancels the search. */
export function onRecordClick() {
  if (state.isInputBlocked) return;
  if (state.phase === "idle") return replaceOperation((signal) => recordAndSearch(createQuery(), signal));
  return state.phase === "recording" ? recordingController.abort() : cancelSearch();
}

/**
 * Records another take, and searches with it and the takes of `search`.
 * @param {CompletedSearch} search
 */
export function recordAdditionalTake(search) {
  return replaceOperation((signal) => recordAndSearch(buildFollowUpQuery(search), signal));
}

/**
 * Starts a new search. Throws unless `files` has exactly one file.
 * @param {File[]} files
 */
export function searchFiles(files) {
  if (files.length !== 1) throw new Error("Drop one hum at a time. Songs are added in the library.");
  return replaceOperation((signal) => {
    hideCurrentSearch();
    updateState({ levels: [] });
    return runQuery(appendTake(createQuery(), { audio: files[0] }), signal);
  });
}

/** @param {Query} query */
export function startSearch(query) {
  return replaceOperation((signal) => runQuery(query, signal));
}

/**
 * Returns the query of `search` with the hint input's current value, and without the takes that had no melody.
 * @param {CompletedSearch} search
 * @returns {Query}
 */
export function buildFollowUpQuery(search) {
  return { ...search.query, takes: getUsedTakes(search), hint: state.hint.trim() };
}

/**
 * Repeats `search` without the song of its best match.
 * @param {CompletedSearch} search
 */
export function excludeBestMatch(search) {
  const exclusions = [...search.query.exclusions, { match: search.result.results[0] }];
  blockInputBriefly();
  return startSearch({ ...buildFollowUpQuery(search), exclusions });
}

/**
 * Repeats `search` with the song of `exclusion` included again.
 * @param {CompletedSearch} search
 * @param {Exclusion} exclusion
 */
export function undoExclusion(search, exclusion) {
  return startSearch({
    ...buildFollowUpQuery(search),
    exclusions: search.query.exclusions.filter((other) => other !== exclusion),
  });
}

/**
 * Removes the confirmed hum through which the song of `exclusion` was matched.
 * @param {Exclusion} exclusion
 */
export async function removeExcludedSongHum(exclusion) {
  await removeHumById(exclusion.match.id, exclusion.match.confirmed_hum_id);
  updateObject(exclusion, { isHumRemoved: true });
}

/**
 * Removes the confirmed hum of `match`, and repeats `search` unless the user has started another search meanwhile.
 * @param {CompletedSearch} search
 * @param {Match} match
 */
export async function removeHumAndSearch(search, match) {
  await removeHumById(match.id, match.confirmed_hum_id);
  if (state.currentSearch === search && state.phase === "idle") await startSearch(buildFollowUpQuery(search));
}

/** @returns {Query} */
const createQuery = () => ({ id: generateKey(), takes: [], hint: "", exclusions: [] });

/**
 * Returns a copy of `query` with `take` as its last take.
 * @param {Query} query
 * @param {Take} take
 */
const appendTake = (query, take) => ({ ...query, takes: [...query.takes, take] });

/** Moves the current search to `previousSearch` at the start of a new query. */
function hideCurrentSearch() {
  discardUnsubmittedConfirmations();
  markConfirmationsSeen();
  updateState({ currentSearch: null, previousSearch: state.currentSearch ?? state.previousSearch, pendingQuery: null });
}

/**
 * Records a take, appends it to `query` and shows the result. A live search stops at its first match.
 * @param {Query} query
 * @param {AbortSignal} signal
 */
async function recordAndSearch(query, signal) {
  const controller = new AbortController();
  recordingController = controller;
  const liveSessionId = state.isFixedDuration ? undefined : generateKey();
  const queryDurationsS = getServerInfo().live_looks_s;
  /** @type {SearchResult | undefined} */
  let liveMatchResult;
  const sendDueQuery = createPartialQueryScheduler(liveSessionId ? queryDurationsS : [], {
    sendAudio: (audio) => sendQuery(appendTake(query, { audio, liveSessionId }), controller.signal),
    onResult(result) {
      if (controller.signal.aborted) return;
      if (result.status !== "match") return updateState({ interimMatches: result.results, recordingWarning: "" });
      liveMatchResult = result;
      controller.abort();
    },
    onError(error) {
      if (controller.signal.aborted) return;
      // A permanent error recurs in the final query, which reports it.
      if (error && !(error instanceof RequestError && error.isTransient)) controller.abort();
      else updateState({ recordingWarning: "server" });
    },
  });
  updateState({ phase: "opening", interimMatches: [], recordingWarning: "" });
  const maxDurationS = liveSessionId ? Math.max(...queryDurationsS) : FIXED_DURATION_S;
  const recording = await recordAudio(maxDurationS, controller.signal, (partialRecording) => {
    if (state.phase === "opening") enterRecordingPhase(query);
    sendDueQuery(partialRecording);
    updateLevels(partialRecording);
  }).finally(() => controller.abort());
  signal.throwIfAborted();
  blockInputBriefly();
  const { durationS, isSilent } = recording;
  if (durationS < MIN_TAKE_DURATION_S) throw new Error(TOO_SHORT_MESSAGE);
  const finalQuery = appendTake(query, { audio: recording.encodeWav(), isSilent, durationS, liveSessionId });
  return liveMatchResult ? showResult(finalQuery, liveMatchResult) : runQuery(finalQuery, signal);
}

/**
 * Called at the first samples. The current search is hidden only now, so that it survives a microphone error.
 * @param {Query} query
 */
function enterRecordingPhase(query) {
  if (!query.takes.length) hideCurrentSearch();
  stopPlayback();
  updateState({ phase: "recording", levels: [], pendingQuery: null });
}

/**
 * Appends the level of the next bar once `recording` covers it, and updates the silence warning.
 * @param {SampleBuffer} recording
 */
function updateLevels(recording) {
  const startS = state.levels.length * BAR_DURATION_S;
  if (recording.durationS < startS + BAR_DURATION_S) return;
  const isMuted = recording.isSilent && recording.durationS >= SILENCE_WARNING_DELAY_S;
  const recordingWarning = isMuted ? "silence" : state.recordingWarning === "server" ? "server" : "";
  updateState({ levels: [...state.levels, recording.computeRms(startS, startS + BAR_DURATION_S)], recordingWarning });
}

/** Ignores taps for INPUT_BLOCK_MS. */
function blockInputBriefly() {
  updateState({ isInputBlocked: true });
  setTimeout(() => updateState({ isInputBlocked: false }), INPUT_BLOCK_MS);
}

/**
 * Sends `query` and shows its result. After a failure other than bad input, the query stays pending for a retry.
 * @param {Query} query
 * @param {AbortSignal} signal
 */
async function runQuery(query, signal) {
  updateState({ phase: "searching", pendingQuery: query });
  try {
    const result = await sendQuery(query, signal);
    showResult(query, isStaleResult(query, result) ? await sendQuery(query, signal) : result);
  } catch (error) {
    if (error instanceof RequestError && error.isBadInput) updateState({ pendingQuery: null });
    throw error;
  }
}

/**
 * Returns whether `result` covers less audio than the last take of `query`. The server coalesces the queued queries
 * of a live session into one job.
 * @param {Query} query
 * @param {SearchResult} result
 */
function isStaleResult({ takes }, result) {
  return (result.heard_s ?? Infinity) < (takes.at(-1)?.durationS ?? 0) - DURATION_TOLERANCE_S;
}

/**
 * Sends `query` to the server and returns its result.
 * @param {Query} query
 * @param {AbortSignal} signal
 */
function sendQuery({ takes, hint, exclusions }, signal) {
  const fields = {
    top: MATCH_COUNT,
    overlays: true,
    hint,
    without: exclusions.map(({ match }) => match.id).join(","),
    listening: takes.at(-1)?.liveSessionId ?? "",
  };
  const audioBlobs = takes.map((take) => take.audio);
  return fetchSearchResult(audioBlobs, fields, signal);
}

/**
 * Makes `query` and `result` the current search. Throws if the server found no melody.
 * @param {Query} query
 * @param {SearchResult} result
 */
function showResult(query, result) {
  if (result.status === "no_melody") {
    updateState({ pendingQuery: null });
    throw new Error(query.takes.at(-1)?.isSilent ? SILENCE_MESSAGE : NO_MELODY_MESSAGE);
  }
  stopPlayback();
  discardUnsubmittedConfirmations();
  if (!state.currentSearch) {
    discardSeenConfirmations();
    updateState({ previousSearch: null, hint: "" });
  }
  updateState({ phase: "idle", currentSearch: { query, result }, pendingQuery: null, hasShownResult: true });
}
