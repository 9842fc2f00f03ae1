// Creates the cards of a search's matches, and the rows of a live search's interim matches.

import { cloneTemplate, createHandler, findElement, formatTime, getElement, labelButtons } from "./dom.js";
import { confirmMatch } from "./hum-confirmation.js";
import { drawOverlay } from "./overlay.js";
import { bindPlayButton } from "./player.js";
import { removeHumAndSearch } from "./search-controller.js";

/** @import { Match } from "humdex-api" */
/** @import { CompletedSearch } from "./search-state.js" */

const MIN_CONFIDENCE = 0.01;

/** @param {Match} match */
const formatConfidence = ({ confidence }) =>
  confidence < MIN_CONFIDENCE ? "under 1%" : `${Math.floor(confidence * 100)}%`;

/** @param {Match} match */
export function createInterimMatchRow(match) {
  return cloneTemplate("interim-match-template", { title: match.title, percentage: formatConfidence(match) });
}

/**
 * Returns a card for each match of `search`. If its status is "match", those below MIN_CONFIDENCE are omitted.
 * @param {CompletedSearch} search
 */
export function createMatchCards(search) {
  const { status, results } = search.result;
  return results
    .filter((match) => status !== "match" || match.confidence >= MIN_CONFIDENCE)
    .map((match) => createMatchCard(search, match));
}

/**
 * @param {CompletedSearch} search
 * @param {Match} match One of the results of `search`.
 */
function createMatchCard(search, match) {
  const overlay = search.result.overlays[search.result.results.indexOf(match)];
  const { reference, line, start_s } = overlay;
  const card = cloneTemplate("match-template", {
    title: match.title,
    artist: match.artist,
    confidence: `${formatConfidence(match)} sure`,
    play: `Play from ${formatTime(start_s)}`,
    "legend.melody": match.kind === "hum" ? "A stored hum" : "The song",
  });
  card.dataset.songId = match.id;
  const svg = findElement(card, "svg", SVGSVGElement);
  drawOverlay(svg, overlay);
  svg.setAttribute("aria-label", `Your hum over the melody, from ${formatTime(start_s)} to ${formatTime(match.end_s)}`);
  labelButtons(card.querySelectorAll("button"), match.title);
  bindPlayButton(findElement(card, ".play"), match.id, { reference, line, start_s });
  findElement(card, ".confirm").onclick = createHandler(() => {
    confirmMatch(search, match);
    findElement(card, ".notice").focus();
  });
  findElement(card, ".remove-hum").onclick = createHandler(() => {
    if (!confirm(`Remove the hum that was confirmed for “${match.title}”?`)) return;
    getElement("result-heading").focus();
    return removeHumAndSearch(search, match);
  });
  if (!match.confirmed_hum_id) findElement(card, ".confirmed-hum-warning").remove();
  return card;
}
