// The library view: binds its controls, and decides when to reload the song list.

import { connectionEvents } from "./api.js";
import { getElement, showCaughtError } from "./dom.js";
import { bindDirectoryInput } from "./file-input.js";
import { getUploadItems, SONGS_PER_PAGE, saveUpload, state } from "./library-state.js";
import { loadSongs } from "./song-actions.js";
import { createListHandler, renderSongs } from "./song-list.js";
import {
  clearUpload,
  enqueueDirectory,
  enqueueUnsentFiles,
  resumeUpload,
  stopUpload,
  uploadEvents,
} from "./upload-queue.js";

const FILTER_DEBOUNCE_MS = 150;

const view = getElement("library");
const filterInput = getElement("filter", HTMLInputElement);
let debounceTimer = 0;
let lastRefresh = Promise.resolve();
let isRefreshQueued = false;

/** Resumes the upload and loads the song list. */
export async function openLibrary() {
  resumeUpload().catch(showCaughtError);
  await loadSongs();
  renderSongs();
}

/** Queues a reload of the list. Concurrent reloads would supersede one another for as long as jobs finish quickly. */
function scheduleRefresh() {
  if (isRefreshQueued || view.hidden) return;
  isRefreshQueued = true;
  lastRefresh = lastRefresh
    .then(() => {
      isRefreshQueued = false;
      return loadSongs();
    })
    .then(renderSongs, showCaughtError);
}

/** Collapses all rows, and loads the first page of songs that match the filter input. */
function applyFilter() {
  for (const item of state.songItems) Object.assign(item, { initialNames: null, references: null });
  Object.assign(state, { filter: filterInput.value, songLimit: SONGS_PER_PAGE });
  return loadSongs();
}

filterInput.oninput = () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(createListHandler(applyFilter), FILTER_DEBOUNCE_MS);
};
getElement("more-songs").onclick = createListHandler(() => {
  state.songLimit = state.songItems.length + SONGS_PER_PAGE;
  return loadSongs();
});

bindDirectoryInput(
  view,
  [
    [getElement("choose-songs"), getElement("song-files", HTMLInputElement)],
    [getElement("choose-directory"), getElement("song-directory", HTMLInputElement)],
  ],
  enqueueDirectory,
);
for (const [buttonId, action] of Object.entries({
  "send-rest": enqueueUnsentFiles,
  "stop-sending": stopUpload,
  "clear-upload": clearUpload,
})) {
  getElement(buttonId).onclick = () => {
    action();
    getElement("choose-songs").focus({ preventScroll: true }); // The action hides the clicked button.
  };
}

uploadEvents.addEventListener("finished", scheduleRefresh);
connectionEvents.addEventListener("reconnected", scheduleRefresh);
document.addEventListener("visibilitychange", () => (document.hidden ? saveUpload() : scheduleRefresh()));
addEventListener("pagehide", saveUpload);
addEventListener("beforeunload", (event) => {
  if (state.activeScanCount || getUploadItems("waiting", "sending").some((item) => item.source)) event.preventDefault();
});
