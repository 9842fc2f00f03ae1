// Renders the upload report: a summary line, the files that were not added, and a collapsed list of the others.

import { cloneTemplate, findElement, formatCount, getElement, setText } from "./dom.js";
import { getUploadItems, saveUpload, state } from "./library-state.js";
import { createListRenderer } from "./list-renderer.js";

/** @import { UploadItem } from "./library-state.js" */

const RENDER_INTERVAL_MS = 150;
/** @type {Partial<Record<UploadItem["stage"], string>>} */
const LABEL_BY_STAGE = {
  waiting: "Waiting to be sent",
  sending: "Sending",
  accepted: "Finding the melody",
  ignored: "Left out",
  unsent: "Not sent",
};

const otherFilesElement = getElement("other-files", HTMLDetailsElement);
const renderFailedRows = createListRenderer(getElement("failed-files"), createFileRow);
const renderOtherRows = createListRenderer(findElement(otherFilesElement, "ul"), createFileRow);
let renderTimer = 0;

/** Schedules `renderUpload`, throttled to once per RENDER_INTERVAL_MS, because a large upload changes constantly. */
export function scheduleUploadRender() {
  renderTimer ||= setTimeout(renderUpload, RENDER_INTERVAL_MS);
}

/** Renders the report, and saves the upload in sessionStorage. */
export function renderUpload() {
  clearTimeout(renderTimer);
  renderTimer = 0;
  const { files } = state.upload;
  const otherItems = getUploadItems("waiting", "sending", "accepted", "added", "skipped");
  const pendingCount = getUploadItems("waiting", "sending", "accepted").length;
  const isFinished = !pendingCount && !state.activeScanCount;
  const countByLabel = {
    added: getUploadItems("added").length,
    "already in the library": getUploadItems("skipped").length,
    "left out": getUploadItems("ignored").length,
    failed: getUploadItems("failed").length,
    "not sent": getUploadItems("unsent").length,
    "to go": pendingCount,
  };
  const summaryParts = Object.entries(countByLabel)
    .filter(([, count]) => count > 0)
    .map(([label, count]) => `${count.toLocaleString()} ${label}`);

  getElement("upload").hidden = isFinished && !files.length;
  setText(getElement("upload-summary"), summaryParts.join(", ") || "Looking for music…");
  setText(getElement("upload-wait-reason"), isFinished ? "" : (Object.values(state.waitReasons).find(Boolean) ?? ""));
  setText(getElement("upload-note"), getUploadNote());
  getElement("send-rest").hidden = !getUploadItems("unsent").some((item) => item.source);
  getElement("stop-sending").hidden = !state.activeScanCount && !getUploadItems("waiting", "sending").length;
  getElement("clear-upload").hidden = !isFinished;
  const progressBar = getElement("upload-progress", HTMLProgressElement);
  progressBar.hidden = isFinished;
  if (pendingCount === files.length) progressBar.removeAttribute("value");
  else progressBar.value = 1 - pendingCount / files.length;
  renderFailedRows([...getUploadItems("failed"), ...getUploadItems("unsent"), ...getUploadItems("ignored")]);
  otherFilesElement.hidden = !otherItems.length;
  const hasFailures = otherItems.length < files.length;
  setText(
    findElement(otherFilesElement, "summary"),
    formatCount(otherItems.length, hasFailures ? "other file" : "file"),
  );
  renderOtherRows(otherFilesElement.open ? otherItems : []);
  saveUpload();
}

/** Returns the first that applies of the current file's progress, how to resume, and the count of non-music files. */
function getUploadNote() {
  const [currentItem] = getUploadItems("sending");
  if (currentItem?.source) return `Sending ${currentItem.path}: ${Math.floor(100 * state.uploadedFraction)}%`;
  if (getUploadItems("unsent").some((item) => !item.source)) {
    return "The page was left before all was sent. Choose the same files or folder again, and only the rest is sent.";
  }
  const nonMusicCount = state.upload.passedOver;
  return nonMusicCount
    ? `Passed over ${formatCount(nonMusicCount, "file")} without music, such as covers and playlists.`
    : "";
}

/** @param {UploadItem} item */
function createFileRow(item) {
  const element = cloneTemplate("file-template", { name: item.path });
  const stateElement = findElement(element, ".state");
  return {
    element,
    onRender: () => setText(stateElement, [LABEL_BY_STAGE[item.stage], item.note].filter(Boolean).join(". ")),
  };
}

otherFilesElement.ontoggle = renderUpload;
