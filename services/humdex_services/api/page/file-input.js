// Receives files and directories from file pickers and from drag and drop.

import { createHandler } from "./dom.js";

/**
 * A directory whose entries are read on demand, so that a skipped directory costs no I/O.
 * @typedef {object} Directory
 * @property {string} name
 * @property {() => Promise<{files: File[], subdirectories: Directory[], unreadableNames: string[]}>} readEntries
 */

/**
 * Calls `onFiles` with the files that are selected through `button`, or dropped while `view` is visible.
 * @param {HTMLElement} view
 * @param {HTMLElement} button
 * @param {HTMLInputElement} input The hidden file input that `button` opens.
 * @param {(files: File[]) => unknown} onFiles
 */
export function bindFileInput(view, button, input, onFiles) {
  bindPicker(button, input, onFiles);
  addDropListener(view, (files, entries) => {
    if (entries.some(isDirectory)) throw new Error("That is a folder. Drop one file here, or add it in the library.");
    return onFiles(files);
  });
}

/**
 * Calls `onSelection` with an unnamed directory that contains everything selected, or dropped while `view` is visible.
 * @param {HTMLElement} view
 * @param {[HTMLElement, HTMLInputElement][]} pickers Pairs of a button and the hidden file input that it opens.
 * @param {(root: Directory) => unknown} onSelection
 */
export function bindDirectoryInput(view, pickers, onSelection) {
  for (const [button, input] of pickers)
    bindPicker(button, input, (files) => onSelection(buildDirectory("", files, 0)));
  addDropListener(view, (droppedFiles, entries) => {
    const files = droppedFiles.filter((_, index) => !isDirectory(entries[index]));
    const subdirectories = entries.filter(isDirectory).map(wrapDirectoryEntry);
    return onSelection({ name: "", readEntries: async () => ({ files, subdirectories, unreadableNames: [] }) });
  });
}

/**
 * Makes `button` open `input`, and calls `onFiles` with each non-empty selection.
 * @param {HTMLElement} button
 * @param {HTMLInputElement} input
 * @param {(files: File[]) => unknown} onFiles
 */
function bindPicker(button, input, onFiles) {
  button.onclick = () => input.click();
  input.onchange = createHandler(() => {
    const files = [...(input.files ?? [])];
    input.value = "";
    return files.length && onFiles(files);
  });
}

/**
 * Calls `onDrop` when files are dropped anywhere on the page while `view` is visible.
 * @param {HTMLElement} view
 * @param {(files: File[], entries: (FileSystemEntry | null)[]) => unknown} onDrop The two arrays are parallel.
 */
function addDropListener(view, onDrop) {
  addEventListener("drop", ({ dataTransfer }) => {
    if (view.hidden || !dataTransfer?.files.length) return;
    const entries = [...dataTransfer.items]
      .filter(({ kind }) => kind === "file")
      .map((item) => item.webkitGetAsEntry());
    createHandler(() => onDrop([...dataTransfer.files], entries))();
  });
}

/**
 * @param {FileSystemEntry | null} entry
 * @returns {entry is FileSystemDirectoryEntry}
 */
const isDirectory = (entry) => Boolean(entry?.isDirectory);

/**
 * Builds a Directory from a picker's flat list of files.
 * @param {string} name
 * @param {File[]} descendantFiles All files below the directory.
 * @param {number} depth The index of a subdirectory's name in the segments of `webkitRelativePath`.
 * @returns {Directory}
 */
function buildDirectory(name, descendantFiles, depth) {
  async function readEntries() {
    /** @type {Map<string, File[]>} The directory's own files have the key "". */
    const filesBySubdirectory = new Map();
    for (const file of descendantFiles) {
      const subdirectoryName = file.webkitRelativePath.split("/").slice(0, -1)[depth] ?? "";
      if (!filesBySubdirectory.has(subdirectoryName)) filesBySubdirectory.set(subdirectoryName, []);
      filesBySubdirectory.get(subdirectoryName)?.push(file);
    }
    const subdirectories = [...filesBySubdirectory]
      .filter(([childName]) => childName)
      .map(([childName, files]) => buildDirectory(childName, files, depth + 1));
    return { files: filesBySubdirectory.get("") ?? [], subdirectories, unreadableNames: [] };
  }
  return { name, readEntries };
}

/**
 * Adapts a dropped directory to the Directory interface.
 * @param {FileSystemDirectoryEntry} directoryEntry
 * @returns {Directory}
 */
function wrapDirectoryEntry(directoryEntry) {
  async function readEntries() {
    const entries = await readAllEntries(directoryEntry);
    const fileEntries = /** @type {FileSystemFileEntry[]} */ (entries.filter((entry) => entry.isFile));
    const files = await Promise.all(fileEntries.map(openFileEntry));
    return {
      files: files.filter((file) => file !== null),
      subdirectories: entries.filter(isDirectory).map(wrapDirectoryEntry),
      unreadableNames: fileEntries.filter((_, index) => !files[index]).map((entry) => entry.name),
    };
  }
  return { name: directoryEntry.name, readEntries };
}

/**
 * Returns the File of `entry`, or null if it is unreadable.
 * @param {FileSystemFileEntry} entry
 * @returns {Promise<File | null>}
 */
const openFileEntry = (entry) => new Promise((resolve) => entry.file(resolve, () => resolve(null)));

/**
 * Returns all entries of `directoryEntry`. Chromium's reader returns at most 100 per call.
 * @param {FileSystemDirectoryEntry} directoryEntry
 */
async function readAllEntries(directoryEntry) {
  const reader = directoryEntry.createReader();
  /** @type {FileSystemEntry[]} */
  let entries = [];
  for (;;) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return entries;
    entries = entries.concat(batch);
  }
}
