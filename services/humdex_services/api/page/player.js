// Plays one clip at a time. A clip is fetched into a Blob, because an audio element cannot send the token.

import { sendRequest } from "./api.js";
import { createHandler, getElement } from "./dom.js";

const SYNTHESIZED_CLIP_NOTICE = "A tone, not the recording";

const audio = new Audio();
/** @type {{button: HTMLElement, songId: string} | null} */
let activePlayback = null;

/** @param {string} [songId] If given, playback stops only if it is of that song. */
export function stopPlayback(songId) {
  if (!activePlayback || (songId && songId !== activePlayback.songId)) return;
  audio.pause();
  URL.revokeObjectURL(audio.src);
  audio.removeAttribute("src");
  activePlayback.button.setAttribute("aria-pressed", "false");
  getElement("playback-notice").textContent = "";
  activePlayback = null;
}

/**
 * Makes `button` toggle the playback of a song's clip.
 * @param {HTMLElement} button
 * @param {string} songId
 * @param {Record<string, string | number>} clipOptions The query parameters of the clip route.
 */
export function bindPlayButton(button, songId, clipOptions) {
  const parameters = new URLSearchParams(Object.entries(clipOptions).map(([name, value]) => [name, String(value)]));
  button.onclick = createHandler(async () => {
    const wasPlaying = activePlayback?.button === button;
    stopPlayback();
    if (wasPlaying) return;
    const playback = { button, songId };
    activePlayback = playback;
    button.setAttribute("aria-pressed", "true");
    audio.load(); // Safari allows a later play() only if the element was loaded during the user gesture.
    try {
      const { content, headers } = await sendRequest(`/v1/songs/${songId}/clip?${parameters}`);
      if (activePlayback !== playback) return;
      audio.src = URL.createObjectURL(content);
      getElement("playback-notice").textContent = headers.get("Humdex-Sound") === "tone" ? SYNTHESIZED_CLIP_NOTICE : "";
      await audio.play();
    } catch (error) {
      if (activePlayback !== playback) return;
      stopPlayback();
      if (!(error instanceof DOMException)) throw error;
      if (error.name !== "AbortError") throw new Error("The browser did not play the sound. Press the button again.");
    }
  });
}

audio.onended = () => stopPlayback();
