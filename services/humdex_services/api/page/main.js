// The entry point: shows the view that the URL selects, if the token grants access to it.

import { connectionEvents, OUTAGE_MESSAGES, RequestError, session } from "./api.js";
import { createHandler, getElement, showCaughtError, showError } from "./dom.js";
import { openLibrary } from "./library.js";
import { stopPlayback } from "./player.js";
import { updateSearchView } from "./search.js";
import { discardWriteToken, extractUrlToken, restoreSession, signIn } from "./token.js";

const TOKEN_HELP_BY_VIEW = {
  search:
    "Open the link that “humdex-server up” prints, scan the QR code of “humdex-server phone”, " +
    "or paste what “humdex-server token --search” prints.",
  library: "The library needs the write token. Paste what “humdex-server token” prints.",
};

const state = {
  /** Until the server responds, it is unknown whether a token is required. */
  hasServerResponded: false,
  /** The server has rejected the session's token. A view that needs no token stays visible below the token form. */
  isTokenRejected: false,
  /** The token from the URL, until the server has accepted or rejected it. */
  urlToken: "",
};

/** Shows the view that the URL fragment selects, or the token form if the session lacks access to it. */
async function showView() {
  const viewName = location.hash === "#library" ? "library" : "search";
  const canWrite = session.server?.access === "write";
  const isAllowed = viewName === "library" ? canWrite : Boolean(session.server);
  stopPlayback();
  for (const name of ["search", "library"]) getElement(name).hidden = !isAllowed || name !== viewName;
  for (const link of document.querySelectorAll("nav a")) {
    if (link.getAttribute("href") === `#${viewName}`) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  updateSearchView(!getElement("search").hidden, canWrite);
  getElement("sign-in").hidden = !state.hasServerResponded || (isAllowed && !state.isTokenRejected);
  getElement("token-help").textContent = TOKEN_HELP_BY_VIEW[viewName];
  if (isAllowed && viewName === "library") await openLibrary();
}

/**
 * Runs `authenticate`, and then shows the view for the resulting session, also after a failure.
 * @param {() => Promise<void>} authenticate
 */
async function changeSession(authenticate) {
  state.hasServerResponded = true;
  try {
    await authenticate();
  } catch (error) {
    state.hasServerResponded = !(error instanceof RequestError && OUTAGE_MESSAGES.includes(error.message));
    throw error;
  } finally {
    if (state.hasServerResponded) state.urlToken = "";
    await showView();
  }
}

const onNavigate = createHandler(() => {
  state.urlToken = extractUrlToken() ?? state.urlToken;
  state.isTokenRejected = false;
  return changeSession(async () => {
    if (!session.server) await restoreSession();
    if (state.urlToken) await signIn(state.urlToken);
  });
});

connectionEvents.addEventListener("reconnected", () => {
  if (OUTAGE_MESSAGES.includes(getElement("error-message").textContent ?? "")) showError("");
  if (!state.hasServerResponded) onNavigate();
});
connectionEvents.addEventListener("unauthorized", () => {
  state.isTokenRejected = true;
  changeSession(restoreSession).then(() => getElement("token").focus(), showCaughtError);
});

getElement("sign-in").onsubmit = createHandler(async () => {
  const tokenInput = getElement("token", HTMLInputElement);
  await signIn(tokenInput.value.trim());
  tokenInput.value = "";
  state.isTokenRejected = false;
  await showView();
  if (!getElement("sign-in").hidden) throw new Error("That token can only search. The library needs the write token.");
  getElement(getElement("library").hidden ? "record" : "choose-songs").focus();
});
getElement("sign-out").onclick = createHandler(() => changeSession(discardWriteToken));

// The browser's default action would navigate to a dropped file.
for (const eventType of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(eventType, (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", eventType === "dragover");
  });
}
addEventListener("hashchange", onNavigate);
onNavigate();
