// The search view: renders its state, and binds its controls to the search controller.

import { createHandler, findElement, getElement, setChildren, setText } from "./dom.js";
import { bindFileInput } from "./file-input.js";
import { isConfirmed } from "./hum-confirmation.js";
import { BAR_DURATION_S, drawLevelMeter } from "./level-meter.js";
import { createInterimMatchRow, createMatchCards } from "./match-cards.js";
import { renderConfirmationNotice, renderExclusionNotice } from "./notices.js";
import {
  buildFollowUpQuery,
  cancelSearch,
  excludeBestMatch,
  FIXED_DURATION_S,
  onRecordClick,
  recordAdditionalTake,
  searchFiles,
  startSearch,
} from "./search-controller.js";
import { getUsedTakes, setStateListener, state, updateState } from "./search-state.js";

/** @import { CompletedSearch } from "./search-state.js" */

const MAX_TAKE_COUNT = 4;
const MAX_EXCLUSION_COUNT = 20;
const INTERIM_MATCH_COUNT = 3;
const FIXED_DURATION_STORAGE_KEY = "humdex-five-seconds";
const RECORD_LABEL_BY_PHASE = {
  idle: "Record a hum",
  opening: "Cancel",
  recording: "Stop and search",
  searching: "Cancel",
};
const STATUS_BY_RECORDING_WARNING = {
  "": "Hum now. Tap to stop.",
  silence: "Nothing is heard. Is the microphone muted?",
  server: "No answer from the server yet. Go on humming.",
};

const view = getElement("search");
const recordButton = getElement("record");
const hintInput = getElement("hint", HTMLInputElement);
const fixedDurationCheckbox = getElement("fixed-duration", HTMLInputElement);
/** The state at the last render. Elements that are expensive or focusable are rebuilt only if their state differs. */
let renderedState = { ...state };

/**
 * Updates the access level, and cancels a recording if the view is hidden.
 * @param {boolean} isVisible
 * @param {boolean} canWrite
 */
export function updateSearchView(isVisible, canWrite) {
  if (!isVisible && isMicrophoneActive()) cancelSearch();
  updateState({ canWrite });
}

const isMicrophoneActive = () => state.phase === "opening" || state.phase === "recording";

function renderView() {
  const { phase, interimMatches, currentSearch } = state;
  renderRecorder();
  // Interim matches replace the result panel, which also prevents playback into the microphone.
  const isInterim = phase === "recording" || (phase === "searching" && interimMatches.length > 0);
  getElement("interim-panel").hidden = !isInterim || state.isFixedDuration;
  if (interimMatches !== renderedState.interimMatches) {
    setChildren(getElement("interim-matches"), interimMatches.slice(0, INTERIM_MATCH_COUNT).map(createInterimMatchRow));
  }
  getElement("result-panel").hidden = !currentSearch || isInterim;
  if (currentSearch !== renderedState.currentSearch) {
    setChildren(getElement("matches"), currentSearch ? createMatchCards(currentSearch) : []);
  }
  if (currentSearch) renderResult(currentSearch);
  renderConfirmations();
  renderedState = { ...state };
}

/** Renders the record button, the level meter, the status line and the recording options. */
function renderRecorder() {
  const { phase, levels, isFixedDuration } = state;
  view.dataset.phase = phase;
  view.classList.toggle("has-result", state.hasShownResult);
  view.classList.toggle("input-blocked", state.isInputBlocked);
  recordButton.setAttribute("aria-label", RECORD_LABEL_BY_PHASE[phase]);
  recordButton.setAttribute("aria-disabled", String(state.isInputBlocked));
  const remainingS = Math.ceil(FIXED_DURATION_S - levels.length * BAR_DURATION_S);
  setText(getElement("countdown"), isFixedDuration && phase === "recording" ? String(remainingS) : "");
  if (levels !== renderedState.levels) drawLevelMeter(getElement("level-meter", HTMLCanvasElement), levels);
  setText(getElement("status"), getStatusText());
  fixedDurationCheckbox.checked = isFixedDuration;
  fixedDurationCheckbox.disabled = isMicrophoneActive();
  getElement("retry").hidden = !state.pendingQuery || phase !== "idle";
}

/** Returns the status line. Screen readers announce each change, so it omits the interim matches. */
function getStatusText() {
  const { phase, currentSearch } = state;
  if (phase === "opening") return "Waiting for the microphone…";
  if (phase === "recording") return STATUS_BY_RECORDING_WARNING[state.recordingWarning];
  if (phase === "searching") return "Searching…";
  if (state.pendingQuery) return "Your hum has had no answer yet.";
  if (!currentSearch) {
    return state.isFixedDuration ? "Tap, then hum five seconds of a tune." : "Tap, then hum until it is found.";
  }
  const [bestMatch] = currentSearch.result.results;
  if (bestMatch) {
    const humNote = bestMatch.confirmed_hum_id ? ", going by a confirmed hum" : "";
    return `${currentSearch.result.status === "match" ? "That is" : "It may be"} “${bestMatch.title}”${humNote}.`;
  }
  return currentSearch.query.exclusions.length
    ? "No other song fits."
    : "No song fits. If the library is empty, add some songs.";
}

/**
 * Renders the heading, warnings, exclusions and buttons of the result panel.
 * @param {CompletedSearch} search
 */
function renderResult(search) {
  const { query, result } = search;
  const isMatch = result.status === "match";
  setText(getElement("result-heading"), isMatch ? "Found it" : result.results.length ? "Not sure" : "No song fits");
  setText(getElement("result-warnings"), getResultWarnings(search).join(" "));
  getElement("hint-form").hidden = isMatch || !result.results.length;
  getElement("add-take").hidden = getElement("hint-form").hidden || getUsedTakes(search).length >= MAX_TAKE_COUNT;
  if (hintInput.value !== state.hint) hintInput.value = state.hint;
  setChildren(
    getElement("exclusions"),
    query.exclusions.map((exclusion) => renderExclusionNotice(search, exclusion)),
  );
  const isHumConfirmed = isConfirmed(search);
  getElement("reject").hidden = isHumConfirmed || !isMatch || query.exclusions.length >= MAX_EXCLUSION_COUNT;
  for (const card of getMatchCards()) {
    findElement(card, ".confirm").hidden = isHumConfirmed || !state.canWrite;
    card.querySelector(".remove-hum")?.toggleAttribute("hidden", !state.canWrite);
  }
}

/** @param {CompletedSearch} search */
function getResultWarnings({ query, result }) {
  const isLastTakeUnused = result.unused_takes.includes(query.takes.length);
  const subject = query.takes.at(-1)?.isSilent ? "Nothing" : "No melody";
  return [
    result.partial && "Part of the library did not answer, so the song may be missing. Try again in a moment.",
    isLastTakeUnused && `${subject} was heard that time, so it does not count. Hum closer to the microphone.`,
    !result.hint_fits && `No song has the words “${query.hint}”. Try others.`,
  ].filter(Boolean);
}

/** Renders the current query's confirmation in its song's card, and those without a card above the result panel. */
function renderConfirmations() {
  const current = state.confirmations.find(({ queryId }) => queryId === state.currentSearch?.query.id);
  const confirmedCard = getMatchCards().find((card) => card.dataset.songId === current?.match.id);
  for (const card of getMatchCards()) {
    setChildren(
      findElement(card, ".confirmation"),
      current && card === confirmedCard ? [renderConfirmationNotice(current, false)] : [],
    );
  }
  setChildren(
    getElement("other-confirmations"),
    state.confirmations
      .filter((confirmation) => confirmation !== current || !confirmedCard)
      .map((confirmation) => renderConfirmationNotice(confirmation, confirmation !== current)),
  );
}

const getMatchCards = () => [...getElement("matches").querySelectorAll("li")];

/**
 * Returns a handler that focuses the record button and runs `action`, so that Enter can then stop or cancel it.
 * @param {() => unknown} action
 */
const createRecorderHandler = (action) =>
  createHandler(() => {
    recordButton.focus();
    return action();
  });

recordButton.onclick = createRecorderHandler(onRecordClick);
getElement("add-take").onclick = createRecorderHandler(
  () => state.currentSearch && recordAdditionalTake(state.currentSearch),
);
getElement("retry").onclick = createRecorderHandler(() => state.pendingQuery && startSearch(state.pendingQuery));
getElement("reject").onclick = createHandler(() => {
  getElement("result-heading").focus();
  return state.currentSearch && excludeBestMatch(state.currentSearch);
});
getElement("hint-form").onsubmit = createHandler(
  () => state.currentSearch && startSearch(buildFollowUpQuery(state.currentSearch)),
);
hintInput.oninput = () => updateState({ hint: hintInput.value });
fixedDurationCheckbox.onchange = () => {
  updateState({ isFixedDuration: fixedDurationCheckbox.checked });
  localStorage.setItem(FIXED_DURATION_STORAGE_KEY, String(state.isFixedDuration));
};
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target === document.body && state.phase === "recording") onRecordClick();
});
bindFileInput(view, getElement("choose-hum"), getElement("hum-file", HTMLInputElement), searchFiles);

setStateListener(renderView);
updateState({ isFixedDuration: localStorage.getItem(FIXED_DURATION_STORAGE_KEY) === "true" });
