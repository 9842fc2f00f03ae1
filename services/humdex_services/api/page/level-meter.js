// Draws the input level of the last five seconds as a bar chart.

export const BAR_DURATION_S = 0.08;
const BAR_COUNT = 62;
const RANGE_DB = 54;

/**
 * Draws the last BAR_COUNT of `levels` on a decibel scale, with the oldest on the left.
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} levels The RMS level of each interval of BAR_DURATION_S, from 0 to 1.
 */
export function drawLevelMeter(canvas, levels) {
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  if (!context) return;
  context.clearRect(0, 0, width, height);
  context.fillStyle = getComputedStyle(canvas).color;
  const barSpacing = width / BAR_COUNT;
  const visibleLevels = levels.slice(-BAR_COUNT);
  for (let barIndex = 0; visibleLevels.length && barIndex < BAR_COUNT; barIndex++) {
    const barHeight = Math.max(4, height * (1 + (20 * Math.log10(visibleLevels[barIndex] ?? 0)) / RANGE_DB));
    context.fillRect(barIndex * barSpacing, (height - barHeight) / 2, barSpacing / 2, barHeight);
  }
}
