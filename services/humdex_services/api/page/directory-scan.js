// Finds the music in a directory tree. The server classifies the files with the rules of `humdex add`.

import { fetchContent } from "./api.js";
import { runUploadRequest } from "./upload-retry.js";

/** @import { FolderMusic } from "humdex-api" */
/** @import { Directory } from "./file-input.js" */

/**
 * The classified files of one directory.
 * @typedef {object} DirectoryScan
 * @property {string[]} pathSegments The directory's path below the root.
 * @property {{file: File, cueSheet: string}[]} musicFiles
 * @property {FolderMusic["ignored"]} ignoredFiles Files that look like music but are not uploaded.
 * @property {string[]} unreadableNames
 * @property {number} nonMusicCount
 */

const DEFAULT_HEAD_BYTES = 2 ** 16; // The engine reads this much, because a tunebook may start with a long preface.
const MEDIA_HEAD_BYTES = 4096;
// One byte over the server's limit, so that a longer cue sheet is rejected and not truncated.
const CUE_SHEET_HEAD_BYTES = 2 ** 18 + 1;
const FILES_PER_REQUEST = 500;
const BYTES_PER_REQUEST = 2 ** 21;
const NAME_COLLATOR = new Intl.Collator(undefined, { numeric: true });

/**
 * Yields the scans of `directory` and its subdirectories, in preorder.
 * @param {Directory} directory
 * @param {string[]} pathSegments The path of `directory` below the root, which is the user's selection.
 * @returns {AsyncGenerator<DirectoryScan>}
 */
export async function* scanDirectory(directory, pathSegments = []) {
  const listing = await directory.readEntries().catch(() => null);
  if (!listing) {
    return yield {
      pathSegments: pathSegments.slice(0, -1),
      musicFiles: [],
      ignoredFiles: [],
      unreadableNames: [directory.name],
      nonMusicCount: 0,
    };
  }
  const files = listing.files.toSorted(compareNames);
  const subdirectories = listing.subdirectories.toSorted(compareNames);
  const { cueSheetByMusicName, ignoredMusic, subdirectoryNames } = await classifyFiles(files, subdirectories);
  const isRoot = !pathSegments.length;
  // Files that the user selected are all uploaded, unless they may be sidecars of other selected music.
  const isUploadForced = isRoot && !cueSheetByMusicName.size && !subdirectories.length && !files.some(isCueSheet);
  const musicFiles = files
    .filter((file) => isUploadForced || cueSheetByMusicName.has(file.name))
    .map((file) => ({ file, cueSheet: cueSheetByMusicName.get(file.name) ?? "" }));
  const ignoredFiles = isUploadForced ? [] : ignoredMusic;
  const nonMusicCount = files.length - musicFiles.length - ignoredFiles.length;
  yield { pathSegments, musicFiles, ignoredFiles, unreadableNames: listing.unreadableNames, nonMusicCount };
  for (const child of subdirectories) {
    if (isRoot || subdirectoryNames.has(child.name)) yield* scanDirectory(child, [...pathSegments, child.name]);
  }
}

/**
 * Has the server classify one directory's entries. Returns the cue sheet text (possibly empty) of each music file,
 * the ignored music files, and the names of the subdirectories to scan.
 * @param {File[]} files
 * @param {Directory[]} subdirectories
 */
async function classifyFiles(files, subdirectories) {
  const cueSheets = files.filter(isCueSheet);
  /** @type {FolderMusic[]} */
  const responses = [];
  for (const batch of splitIntoBatches(files.filter((file) => !isCueSheet(file)))) {
    const body = JSON.stringify({
      files: await Promise.all([...batch, ...cueSheets].map(encodeFileHead)),
      subfolders: responses.length ? [] : subdirectories.map(({ name }) => name),
    });
    responses.push(await runUploadRequest("scanning", () => fetchContent("/v1/folders", { method: "POST", body })));
  }
  const musicFiles = responses.flatMap((response) => response.files);
  const ignoredByName = new Map(responses.flatMap(({ ignored }) => ignored).map((file) => [file.name, file]));
  // Each request includes every cue sheet, so a sheet is unused only if every response reports it.
  for (const { name } of cueSheets) {
    if (!responses.every(({ ignored }) => ignored.some((file) => file.name === name))) ignoredByName.delete(name);
  }
  return {
    cueSheetByMusicName: new Map(musicFiles.map(({ name, cue_sheet }) => [name, cue_sheet])),
    ignoredMusic: [...ignoredByName.values()],
    subdirectoryNames: new Set(responses[0].subfolders),
  };
}

/**
 * Splits sorted `files` into at least one batch. Files with the same stem, such as a recording and its pitch track,
 * share a batch. The last file is never alone in one, because the server would pair it with any cue sheet.
 * @param {File[]} files
 */
function splitIntoBatches(files) {
  /** @type {File[][]} */
  const batches = [[]];
  let batchBytes = 0;
  for (const [index, file] of files.entries()) {
    const isFull = batches[batches.length - 1].length >= FILES_PER_REQUEST || batchBytes >= BYTES_PER_REQUEST;
    if (isFull && index < files.length - 1 && getStem(file) !== getStem(files[index - 1])) {
      batches.push([]);
      batchBytes = 0;
    }
    batches[batches.length - 1].push(file);
    batchBytes += sliceHead(file).size;
  }
  return batches;
}

/** @param {File} file */
const getStem = (file) => file.name.replace(/\.[^.]*$/, "").toLowerCase();

/** @param {File} file */
const isCueSheet = (file) => /\.cue$/i.test(file.name);

/** @type {(left: {name: string}, right: {name: string}) => number} */
const compareNames = (left, right) => NAME_COLLATOR.compare(left.name, right.name);

/**
 * Returns the prefix of `file` that the server needs to classify it.
 * @param {File} file
 */
function sliceHead(file) {
  if (isCueSheet(file)) return file.slice(0, CUE_SHEET_HEAD_BYTES);
  return file.slice(0, /^(audio|image|video)\//.test(file.type) ? MEDIA_HEAD_BYTES : DEFAULT_HEAD_BYTES);
}

/**
 * Returns the name and Base64 head of `file`. An unreadable file has an empty head, and fails later at its upload.
 * @param {File} file
 */
async function encodeFileHead(file) {
  const head = await sliceHead(file)
    .arrayBuffer()
    .catch(() => new ArrayBuffer(0));
  return {
    name: file.name,
    head: btoa(Array.from(new Uint8Array(head), (byte) => String.fromCharCode(byte)).join("")),
  };
}
