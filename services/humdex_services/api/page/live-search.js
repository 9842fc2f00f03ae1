// Schedules the partial queries of a live search, and discards responses that arrive out of order.

/** @import { SearchResult } from "humdex-api" */
/** @import { SampleBuffer } from "./sample-buffer.js" */

// A browser opens only six connections to a server, and the final query needs one of them.
const MAX_IN_FLIGHT_COUNT = 3;

/**
 * Returns a function to call whenever the recording has grown. The caller sends the final query, at the duration limit.
 * @param {number[]} queryDurationsS The ascending durations of recorded audio at which a partial query is due.
 * @param {object} callbacks
 * @param {(audio: Blob) => Promise<SearchResult>} callbacks.sendAudio
 * @param {(result: SearchResult) => void} callbacks.onResult Called in non-decreasing order of `heard_s`.
 * @param {(error?: unknown) => void} callbacks.onError A query failed or, without `error`, must wait for earlier ones.
 * @returns {(recording: SampleBuffer) => void}
 */
export function createPartialQueryScheduler(queryDurationsS, { sendAudio, onResult, onError }) {
  let inFlightCount = 0;
  let dueDurationS = 0;
  let sentDurationS = 0;
  let reportedDurationS = 0;
  return (recording) => {
    const latestDueDurationS = queryDurationsS.findLast((durationS) => durationS <= recording.durationS) ?? 0;
    if (latestDueDurationS > dueDurationS && inFlightCount >= MAX_IN_FLIGHT_COUNT) onError();
    dueDurationS = latestDueDurationS;
    if (dueDurationS === sentDurationS || inFlightCount >= MAX_IN_FLIGHT_COUNT) return;
    sentDurationS = dueDurationS;
    inFlightCount++;
    sendAudio(recording.encodeWav(dueDurationS))
      .then((result) => {
        const searchedDurationS = result.heard_s ?? 0;
        if (searchedDurationS < reportedDurationS) return;
        reportedDurationS = searchedDurationS;
        onResult(result);
      }, onError)
      .finally(() => inFlightCount--);
  };
}
