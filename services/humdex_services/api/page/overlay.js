// Plots the hum's pitch contour over that of the matched melody.

import { findElement } from "./dom.js";

/** @import { Overlay } from "humdex-api" */

const MIN_RANGE_SEMITONES = 8;
const MARGIN_SEMITONES = 1.5;
const MARGIN_X = 10;

/**
 * Sets the two paths of `svg` from the contours of `overlay`, which are in semitones, with 0 for an unvoiced frame.
 * @param {SVGSVGElement} svg
 * @param {Overlay} overlay
 */
export function drawOverlay(svg, { hum, melody }) {
  const { width, height } = svg.viewBox.baseVal;
  const pitches = [...melody, ...hum].filter(Boolean).sort((left, right) => left - right);
  // The vertical axis spans the 1st to the 99th percentile, so that outliers do not compress the plot.
  const outlierCount = Math.floor(pitches.length / 100);
  const minPitch = pitches[outlierCount];
  const maxPitch = pitches[pitches.length - 1 - outlierCount];
  const rangeSemitones = Math.max(maxPitch - minPitch, MIN_RANGE_SEMITONES) + 2 * MARGIN_SEMITONES;
  /** @param {number} frameIndex */
  const computeX = (frameIndex) => MARGIN_X + (frameIndex / melody.length) * (width - 2 * MARGIN_X);
  /** @param {number} pitch */
  const computeY = (pitch) => height * (0.5 - (pitch - (minPitch + maxPitch) / 2) / rangeSemitones);
  /**
   * Returns SVG path data that joins consecutive frames whose pitches differ by less than `maxStepSemitones`.
   * @type {(contour: number[], maxStepSemitones: number) => string}
   */
  const buildPathData = (contour, maxStepSemitones) =>
    contour
      .map((pitch, frameIndex) => {
        if (!pitch) return "";
        const command = Math.abs(pitch - contour[frameIndex - 1]) < maxStepSemitones ? "L" : "M";
        return `${command}${computeX(frameIndex).toFixed(1)} ${computeY(pitch).toFixed(1)}h0`;
      })
      .join("");
  findElement(svg, ".melody", SVGPathElement).setAttribute("d", buildPathData(melody, 0.9));
  findElement(svg, ".hum", SVGPathElement).setAttribute("d", buildPathData(hum, 6));
}
