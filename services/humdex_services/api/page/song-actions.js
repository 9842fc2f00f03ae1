// Loads and edits the library's songs. Each action leaves the state consistent with the server.

import { fetchContent, ignoreErrorCodes } from "./api.js";
import { state } from "./library-state.js";

/** @import { Reference, Song, SongDetails, SongPage } from "humdex-api" */
/** @import { SongItem, SongNames } from "./library-state.js" */

const MAX_SONGS_PER_REQUEST = 1000;

/** @type {Promise<unknown> | null} The latest load, until its response is applied. It supersedes earlier loads. */
let pendingLoad = null;

/** Reloads the list from offset 0, because a rename, a removal or an upload invalidates other offsets. */
export async function loadSongs() {
  const expandedItems = state.songItems.filter(isExpanded);
  /** @type {Promise<unknown>} */
  const load = Promise.all([fetchSongs(), ...expandedItems.map(fetchSongDetails)]).then(([page, ...details]) =>
    pendingLoad === load ? applySongPage(page, expandedItems, details) : pendingLoad,
  );
  pendingLoad = load;
  await load;
}

/**
 * Replaces the list's items, and reuses those of songs that were already listed.
 * @param {{songs: Song[], total: number}} page
 * @param {SongItem[]} expandedItems
 * @param {(SongDetails | null)[]} details Parallel to `expandedItems`, with null for a deleted song.
 */
function applySongPage({ songs, total }, expandedItems, details) {
  pendingLoad = null;
  const itemById = new Map(state.songItems.map((item) => [item.song.id, item]));
  const pageItems = songs.map((song) =>
    Object.assign(itemById.get(song.id) ?? { initialNames: null, references: null }, { song }),
  );
  for (const [index, item] of expandedItems.entries()) applySongDetails(item, details[index]);
  // An expanded row stays listed when new songs displace it from the page, because the user may be editing it.
  const deletedItems = expandedItems.filter((_, index) => !details[index]);
  const displacedItems = state.songItems.filter(
    (item) => isExpanded(item) && !pageItems.includes(item) && !deletedItems.includes(item),
  );
  Object.assign(state, { songItems: [...pageItems, ...displacedItems], totalSongCount: total });
}

/**
 * Returns whether the row's rename form or reference list is open.
 * @param {SongItem} item
 */
const isExpanded = (item) => Boolean(item.initialNames || item.references);

/** Returns the first `state.songLimit` songs that match the filter, and the total number that match. */
async function fetchSongs() {
  const { filter, songLimit } = state;
  /** @type {Map<string, Song>} */
  const songById = new Map();
  for (let offset = 0; ;) {
    const limit = Math.min(songLimit - offset, MAX_SONGS_PER_REQUEST);
    /** @type {SongPage} */
    const page = await fetchContent(`/v1/songs?${new URLSearchParams({ filter })}&offset=${offset}&limit=${limit}`);
    for (const song of page.songs) songById.set(song.id, song);
    offset = page.next_offset ?? songLimit;
    if (offset >= songLimit) return { songs: [...songById.values()], total: page.total };
  }
}

/**
 * Returns the details of the song of `item`, or null if it was deleted.
 * @param {SongItem} item
 * @returns {Promise<SongDetails | null>}
 */
function fetchSongDetails({ song }) {
  return fetchContent(`/v1/songs/${song.id}`).catch(ignoreErrorCodes("song_not_found"));
}

/**
 * Copies `details` into `item`. Unchanged references retain their identity, and therefore their rows.
 * @param {SongItem} item
 * @param {SongDetails | null} details
 */
function applySongDetails(item, details) {
  if (!details) return;
  const { title, artist, references } = details;
  item.song = { ...item.song, title, artist, reference_count: references.length };
  if (item.references && JSON.stringify(item.references) !== JSON.stringify(references)) item.references = references;
}

/**
 * Collapses the reference list of `item`, or loads and expands it.
 * @param {SongItem} item
 */
export async function toggleReferences(item) {
  if (item.references) item.references = null;
  else {
    const details = await fetchSongDetails(item);
    if (!details) return reportDeletedSong(item);
    item.references = [];
    applySongDetails(item, details);
  }
}

/**
 * Saves only the `names` that the user edited, because another client may have changed the other field.
 * The row is not sorted again until the next load.
 * @param {SongItem} item
 * @param {SongNames} names
 */
export async function renameSong(item, names) {
  const editedFields = /** @type {const} */ (["title", "artist"]).filter(
    (field) => names[field] !== item.initialNames?.[field],
  );
  if (editedFields.length) {
    const options = { method: "PATCH", body: JSON.stringify(names, editedFields) };
    const details = await fetchContent(`/v1/songs/${item.song.id}`, options).catch(ignoreErrorCodes("song_not_found"));
    if (!details) return reportDeletedSong(item);
    applySongDetails(item, details);
  }
  item.initialNames = null;
  if (pendingLoad) await loadSongs(); // The pending response may have the old names.
}

/**
 * Reloads the list, and throws an error that says that the song of `item` was deleted.
 * @param {SongItem} item
 */
async function reportDeletedSong(item) {
  await loadSongs();
  throw new Error(`“${item.song.title}” is no longer in the library.`);
}

/** @param {SongItem} item */
export async function removeSong(item) {
  // A browser or a proxy may resend the request after a lost response, and the song is then already deleted.
  await fetchContent(`/v1/songs/${item.song.id}`, { method: "DELETE" }).catch(ignoreErrorCodes("song_not_found"));
  state.songItems = state.songItems.filter((other) => other !== item);
  state.notice = `Removed “${item.song.title}”.`;
  await loadSongs();
}

/**
 * @param {SongItem} item
 * @param {Reference} reference
 */
export async function removeReference(item, reference) {
  await detachReference(item, reference, "DELETE", "");
  state.notice = `Removed a reference of “${item.song.title}”.`;
}

/**
 * Makes `reference` a separate song.
 * @param {SongItem} item
 * @param {Reference} reference
 */
export async function splitReference(item, reference) {
  const song = await detachReference(item, reference, "POST", "/split");
  state.notice = song ? `Split off as “${song.title}”.` : `That reference has left “${item.song.title}”.`;
}

/**
 * Sends a request that detaches `reference` from its song, on condition that the song's references are as displayed.
 * Returns the response, or null if the reference was already detached, as it is when a request is resent.
 * @param {SongItem} item
 * @param {Reference} reference
 * @param {string} method
 * @param {string} pathSuffix
 * @returns {Promise<SongDetails | null>}
 */
async function detachReference(item, reference, method, pathSuffix) {
  const references = item.references ?? [];
  const path = `/v1/songs/${item.song.id}/references/${references.indexOf(reference) + 1}${pathSuffix}`;
  const precondition = `reference_count=${references.length}&sha256=${reference.sha256}`;
  const details = await fetchContent(`${path}?${precondition}`, { method }).catch(
    ignoreErrorCodes("song_changed", "song_not_found"),
  );
  await loadSongs();
  if (details) return details;
  if (!state.songItems.includes(item)) await reportDeletedSong(item);
  if (
    item.references?.some(
      ({ sha256, tune_number }) => sha256 === reference.sha256 && tune_number === reference.tune_number,
    )
  ) {
    throw new Error("The song had changed meanwhile, so nothing was done. Look at its references, then try again.");
  }
  return null;
}
