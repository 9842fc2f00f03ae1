// Selects and stores the session's token: a search token in localStorage, and the write token in sessionStorage.

import { fetchContent, RequestError, session } from "./api.js";

const TOKEN_STORAGE_KEY = "humdex-token";

/** Returns the token in the URL fragment, or null. Removes it from the URL, so that it is not bookmarked or shared. */
export function extractUrlToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname);
  return token;
}

/**
 * Makes `token` the session's token and stores it. If the server rejects it, throws and leaves the session unchanged.
 * @param {string} token
 */
export async function signIn(token) {
  if (/[^ -~]/.test(token)) throw new Error("That is not a token. Copy it again, with nothing around it.");
  const server = await fetchContent("/v1/server", { token });
  Object.assign(session, { token, server });
  if (token) (server.access === "write" ? sessionStorage : localStorage).setItem(TOKEN_STORAGE_KEY, token);
}

/** Signs in with the first that the server accepts of the stored write token, the stored search token and no token. */
export async function restoreSession() {
  Object.assign(session, { token: "", server: null });
  const storedTokens = [sessionStorage, localStorage].flatMap((storage) => storage.getItem(TOKEN_STORAGE_KEY) ?? []);
  for (const token of [...storedTokens, ""]) {
    try {
      return await signIn(token);
    } catch (error) {
      if (!(error instanceof RequestError && [401, 403].includes(error.status))) throw error;
    }
  }
}

/** Deletes the stored write token, and signs in again without it. */
export function discardWriteToken() {
  sessionStorage.removeItem(TOKEN_STORAGE_KEY);
  return restoreSession();
}
