// The state of the library view, which is rendered again after each change.

/** @import { Reference, Song } from "humdex-api" */

/** @typedef {{title: string, artist: string}} SongNames */

/**
 * A song in the list.
 * @typedef {object} SongItem
 * @property {Song} song
 * @property {SongNames | null} initialNames The names when the rename form was opened, or null while it is closed.
 * @property {Reference[] | null} references Null while the reference list is collapsed.
 */

/**
 * A file in the upload. Every property except `source` is saved in sessionStorage.
 * @typedef {object} UploadItem
 * @property {string} path Relative to the user's selection.
 * @property {number} sizeBytes
 * @property {"waiting" | "sending" | "accepted" | "added" | "skipped" | "failed" | "ignored" | "unsent"} stage
 * @property {string} note Describes the outcome.
 * @property {string} key The idempotency key, by which the job can be found if the response is lost.
 * @property {string} jobId
 * @property {{file: File, fields: Record<string, string>}} [source] Lost at a page reload.
 */

export const SONGS_PER_PAGE = 50;
const UPLOAD_STORAGE_KEY = "humdex-upload";

export const state = {
  filter: "",
  /** The number of songs to request. */
  songLimit: SONGS_PER_PAGE,
  /** @type {SongItem[]} */
  songItems: [],
  /** @type {number | null} The number of songs that match the filter. */
  totalSongCount: null,
  /** Describes the last edit. */
  notice: "",

  /** @type {{files: UploadItem[], passedOver: number}} Saved in sessionStorage. `passedOver` counts non-music files. */
  upload: JSON.parse(sessionStorage.getItem(UPLOAD_STORAGE_KEY) ?? "null") ?? { files: [], passedOver: 0 },
  /** The number of selections whose directories are still being scanned. */
  activeScanCount: 0,
  /** The progress of the file in flight, from 0 to 1. */
  uploadedFraction: 0,
  /** For each task of the upload, the reason that it is waiting, or an empty string. */
  waitReasons: { scanning: "", uploading: "", polling: "" },
};

/**
 * Returns the upload's items that are in one of `stages`.
 * @param {...UploadItem["stage"]} stages
 */
export function getUploadItems(...stages) {
  return state.upload.files.filter((item) => stages.includes(item.stage));
}

/** Saves the upload in sessionStorage. */
export function saveUpload() {
  const json = JSON.stringify(state.upload, (name, value) => (name === "source" ? undefined : value));
  try {
    sessionStorage.setItem(UPLOAD_STORAGE_KEY, json);
  } catch {
    sessionStorage.removeItem(UPLOAD_STORAGE_KEY); // The quota is exceeded, and the saved value is stale.
  }
}
