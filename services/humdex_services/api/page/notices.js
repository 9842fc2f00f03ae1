// Renders the search view's notices: the status of a hum confirmation, and an excluded song.

import { cloneTemplate, createHandler, findElement, getElement, setText } from "./dom.js";
import { isInProgress, storeHums, undoConfirmation } from "./hum-confirmation.js";
import { removeExcludedSongHum, undoExclusion } from "./search-controller.js";
import { state } from "./search-state.js";

/** @import { Match } from "humdex-api" */
/** @import { CompletedSearch, Confirmation, Exclusion } from "./search-state.js" */

/** @typedef {{label: string, onClick: () => unknown}} NoticeAction */

/**
 * @typedef {object} Notice
 * @property {string} text
 * @property {boolean} [isBusy]
 * @property {NoticeAction | false} [primary]
 * @property {NoticeAction | false} [secondary]
 */

/** @type {WeakMap<object, HTMLElement>} An element is reused across renders, so that it retains the focus. */
const elementBySubject = new WeakMap();

/**
 * Updates and returns the notice element of `subject`.
 * @param {Confirmation | Exclusion} subject
 * @param {Notice} notice
 */
function renderNotice(subject, { text, isBusy, primary, secondary }) {
  const element = elementBySubject.get(subject) ?? cloneTemplate("notice-template", {});
  elementBySubject.set(subject, element);
  setText(findElement(element, "p"), text);
  findElement(element, "progress").hidden = !isBusy;
  for (const [selector, action] of Object.entries({ ".primary-action": primary, ".secondary-action": secondary })) {
    const button = findElement(element, selector);
    button.hidden = !action;
    if (!action) continue;
    setText(button, action.label);
    button.onclick = createHandler(() => {
      element.focus({ preventScroll: true });
      return action.onClick();
    });
  }
  return element;
}

/**
 * Returns the reason that storing the hum for `match` needs a second confirmation.
 * @param {Match} match
 */
function describeRisk({ title, takes, confirmed_hum_id }) {
  if (!takes.length) return `Your hum does not sound like “${title}”.`;
  if (confirmed_hum_id) return `Your hum found “${title}” through an earlier confirmed hum.`;
  return `“${title}” was not the likely answer to your hum.`;
}

/**
 * Returns the notice element for the status of `confirmation`.
 * @param {Confirmation} confirmation
 * @param {boolean} isFromPreviousQuery Whether it belongs to another query than the displayed one.
 */
export function renderConfirmationNotice(confirmation, isFromPreviousQuery) {
  const { match, hums, status, errorMessage } = confirmation;
  const song = `“${match.title}”`;
  const hum = isFromPreviousQuery ? "earlier hum" : "hum";
  const takeCount = hums.length > 1 ? ` (${hums.length} takes)` : "";
  const onStore = () => storeHums(confirmation);
  const onUndo = () => undoConfirmation(confirmation);
  const undoAction = { label: "Undo", onClick: onUndo };
  /** @type {Record<Confirmation["status"], Notice>} */
  const noticeByStatus = {
    prompting: {
      text: `${describeRisk(match)} If it is kept, hums like it may be taken for that song.`,
      primary: { label: "Keep it anyway", onClick: onStore },
      secondary: { label: "Don’t keep it", onClick: onUndo },
    },
    uploading: { text: `Keeping your ${hum} for ${song}…` },
    processing: { text: `Keeping your ${hum} for ${song}…`, secondary: undoAction },
    queued: {
      text: `Your ${hum} for ${song} waits its turn on the server. You can go on searching.`,
      secondary: undoAction,
    },
    stored: { text: `Your ${hum}${takeCount} is kept, and will help to find ${song}.`, secondary: undoAction },
    duplicate: { text: `${song} has your ${hum} already.` },
    failed: {
      text: `Keeping your ${hum} for ${song} failed. ${errorMessage}`,
      primary: { label: "Try again", onClick: onStore },
      secondary: { label: "Don’t keep it", onClick: onUndo },
    },
    undoing: { text: `Taking back your ${hum} for ${song}…` },
    undoFailed: {
      text: `Taking back your ${hum} for ${song} failed, so it may be kept. ${errorMessage}`,
      primary: { label: "Try again", onClick: onUndo },
    },
    undone: { text: `Your ${hum} is not kept for ${song}.` },
  };
  return renderNotice(confirmation, { ...noticeByStatus[status], isBusy: isInProgress(confirmation) });
}

/**
 * Returns the notice element for a song that is excluded from `search`.
 * @param {CompletedSearch} search
 * @param {Exclusion} exclusion
 */
export function renderExclusionNotice(search, exclusion) {
  const { match, isHumRemoved } = exclusion;
  const hasHum = Boolean(match.confirmed_hum_id) && !isHumRemoved;
  const humNote = hasHum ? " It was found through a kept hum." : isHumRemoved ? " Its kept hum is removed." : "";
  return renderNotice(exclusion, {
    text: `“${match.title}” is left out.${humNote}`,
    primary: hasHum && state.canWrite && { label: "Remove that hum", onClick: () => removeExcludedSongHum(exclusion) },
    secondary: {
      label: "Put it back",
      onClick: () => undoExclusion(search, exclusion).finally(() => getElement("result-heading").focus()),
    },
  });
}
