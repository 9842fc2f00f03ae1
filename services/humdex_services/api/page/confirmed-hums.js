// Removes confirmed hums from a song.

import { fetchContent, ignoreErrorCodes } from "./api.js";

/** @import { SongDetails } from "humdex-api" */

/**
 * Removes a reference of a song. Does nothing if the song no longer has that reference.
 * @param {string} songId
 * @param {string} referenceId
 */
export async function removeHumById(songId, referenceId) {
  await fetchContent(`/v1/songs/${songId}/references/${referenceId}`, { method: "DELETE" }).catch(
    ignoreErrorCodes("song_changed"),
  );
}

/**
 * Removes the song's confirmed hum with the digest `sha256`, if there is one.
 * @param {string} songId
 * @param {string} sha256
 */
export async function removeHumByDigest(songId, sha256) {
  /** @type {SongDetails} */
  const { references } = await fetchContent(`/v1/songs/${songId}`);
  const hum = references.find(
    (reference) => reference.kind === "hum" && !reference.path && reference.sha256 === sha256,
  );
  if (hum) await removeHumById(songId, hum.id);
}
