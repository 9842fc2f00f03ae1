// Renders the library's songs and their references, and binds each row's controls to the song actions.

import {
  cloneTemplate,
  createHandler,
  findElement,
  formatCount,
  formatTime,
  getElement,
  labelButtons,
  setText,
} from "./dom.js";
import { state } from "./library-state.js";
import { createListRenderer } from "./list-renderer.js";
import { bindPlayButton, stopPlayback } from "./player.js";
import { removeReference, removeSong, renameSong, splitReference, toggleReferences } from "./song-actions.js";

/** @import { Reference } from "humdex-api" */
/** @import { SongItem } from "./library-state.js" */

const LABEL_BY_KIND = { song: "song", ringtone: "ring tone", hum: "hum" };

const statusElement = getElement("library-status");
const renderSongRows = createListRenderer(getElement("songs"), createSongRow);

export function renderSongs() {
  renderSongRows(state.songItems);
  getElement("more-songs").hidden = state.songItems.length >= (state.totalSongCount ?? 0);
  setText(statusElement, `${state.notice} ${describeSongCount()}`.trim());
}

function describeSongCount() {
  const { songItems, totalSongCount, filter } = state;
  if (totalSongCount === null) return "";
  if (totalSongCount > songItems.length) {
    return `${songItems.length.toLocaleString()} of ${formatCount(totalSongCount, "song")}`;
  }
  if (totalSongCount) return formatCount(totalSongCount, "song");
  return filter ? "No song has those words." : "The library is empty. Add some files.";
}

/**
 * Returns an event handler that runs `action` and then renders the list.
 * @param {() => unknown} action
 * @param {HTMLElement} [focusTarget] Receives the focus if `action` succeeds.
 */
export function createListHandler(action, focusTarget) {
  return createHandler(async () => {
    state.notice = "";
    try {
      await action();
    } finally {
      renderSongs();
    }
    focusTarget?.focus({ preventScroll: true });
  });
}

/** @param {SongItem} item */
function createSongRow(item) {
  const element = cloneTemplate("song-template", {});
  const playButton = findElement(element, ".play", HTMLButtonElement);
  const renameButton = findElement(element, ".rename");
  const removeButton = findElement(element, ".remove");
  const toggleButton = findElement(element, ".toggle-references");
  const titleInput = findElement(element, "[name=songTitle]", HTMLInputElement);
  const artistInput = findElement(element, "[name=artist]", HTMLInputElement);
  const form = findElement(element, "form");
  const renderReferenceRows = createListRenderer(
    findElement(element, ".references"),
    (/** @type {Reference} */ reference) => createReferenceRow(item, reference, toggleButton),
  );

  bindPlayButton(playButton, item.song.id, { sound: "melody" });
  renameButton.onclick = createListHandler(() => {
    item.initialNames = { title: item.song.title, artist: item.song.artist };
    titleInput.value = item.song.title;
    artistInput.value = item.song.artist;
  }, titleInput);
  form.onreset = createListHandler(() => {
    item.initialNames = null;
  }, renameButton);
  form.onsubmit = createListHandler(
    () => renameSong(item, { title: titleInput.value, artist: artistInput.value }),
    renameButton,
  );
  toggleButton.onclick = createListHandler(() => toggleReferences(item));
  removeButton.onclick = createConfirmHandler(
    () =>
      `Remove “${item.song.title}”? Its kept hums and the server’s uploaded copy go with it. ` +
      "A sync will not bring it back until you add its file again.",
    item,
    () => removeSong(item),
    statusElement,
  );

  function onRender() {
    const { song, initialNames, references } = item;
    const kinds = song.kinds.map((kind) => LABEL_BY_KIND[kind]).join(", ");
    setText(findElement(element, ".title"), song.title);
    setText(findElement(element, ".details"), joinDetails([song.artist, kinds, formatDuration(song.duration_s)]));
    setText(toggleButton, formatCount(song.reference_count, "reference"));
    toggleButton.setAttribute("aria-expanded", String(Boolean(references)));
    labelButtons([playButton, renameButton, removeButton, toggleButton], song.title);
    playButton.disabled = !song.duration_s;
    form.hidden = !initialNames;
    findElement(element, ".song-summary").hidden = Boolean(initialNames);
    renderReferenceRows(references ?? []);
  }
  return { element, onRender, onRemove: () => stopPlayback(item.song.id) };
}

/**
 * Creates a reference's row. It is never updated, because any change to a song's references replaces all their rows.
 * @param {SongItem} item
 * @param {Reference} reference
 * @param {HTMLElement} focusTarget Receives the focus after the reference is removed or split off.
 */
function createReferenceRow(item, reference, focusTarget) {
  const references = item.references ?? [];
  const referenceNumber = references.indexOf(reference) + 1;
  const durationS = Math.max(0, ...reference.lines.map((line) => line.duration_s));
  const name = reference.path.split("/").at(-1) || "Kept hum";
  const element = cloneTemplate("reference-template", {
    name,
    "reference-details": joinDetails([
      `No. ${referenceNumber}`,
      LABEL_BY_KIND[reference.kind],
      reference.tune_number > 1 && `tune ${reference.tune_number} of the file`,
      formatDuration(durationS),
      reference.missing && "the file is missing",
    ]),
  });
  const playButton = findElement(element, ".play", HTMLButtonElement);
  const splitButton = findElement(element, ".split");
  const removeButton = findElement(element, ".remove");
  labelButtons([playButton, splitButton, removeButton], `reference ${referenceNumber}, ${name}`);
  playButton.disabled = !durationS;
  splitButton.hidden = removeButton.hidden = references.length === 1;
  bindPlayButton(playButton, item.song.id, { reference: referenceNumber });
  const describeReference = () => `reference ${referenceNumber} (${name}) of “${item.song.title}”`;
  splitButton.onclick = createConfirmHandler(
    () => `Make ${describeReference()} a song of its own?`,
    item,
    () => splitReference(item, reference),
    focusTarget,
  );
  removeButton.onclick = createConfirmHandler(
    () => `Remove ${describeReference()}?`,
    item,
    () => removeReference(item, reference),
    focusTarget,
  );
  return { element, onRemove: () => playButton.getAttribute("aria-pressed") === "true" && stopPlayback() };
}

/**
 * Returns a handler that shows a dialog and, if the user confirms, stops the song's playback and runs `action`.
 * @param {() => string} getPrompt
 * @param {SongItem} item
 * @param {() => Promise<void>} action Removes the song or one of its references.
 * @param {HTMLElement} focusTarget
 */
function createConfirmHandler(getPrompt, item, action, focusTarget) {
  return () => {
    if (!confirm(getPrompt())) return;
    stopPlayback(item.song.id);
    createListHandler(action, focusTarget)();
  };
}

/** @param {(string | false)[]} details False and empty values are omitted. */
const joinDetails = (details) => details.filter(Boolean).join(" · ");

/** @param {number} durationS The duration of a melody, or 0 if there is none. */
const formatDuration = (durationS) => (durationS ? formatTime(durationS) : "no melody");
