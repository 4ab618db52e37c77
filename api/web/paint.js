// The pictures in the player.
import { ROWS } from "./spectrum.js";
import { clockTime } from "./words.js";

/**
 * @typedef {{pen: CanvasRenderingContext2D, width: number, height: number}} Area
 * @typedef {import("./overview.js").Overview} Overview
 * @typedef {import("./spectrum.js").Spectrum} Spectrum
 * @typedef {{start: number, length: number}} Span in seconds
 */

const RANGE_DB = 72;
const HEAT = [[8, 8, 18], [38, 20, 84], [112, 34, 124], [196, 60, 104], [248, 136, 84], [
  253,
  240,
  178,
]];
const TICK_SECONDS = [
  0.01,
  0.02,
  0.05,
  0.1,
  0.2,
  0.5,
  1,
  2,
  5,
  10,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
];
const MELODY_COLOUR = "#5ff5dc";

const PALETTE = Array.from({ length: 256 }, (_, level) => {
  const place = level / 256 * (HEAT.length - 1), low = Math.floor(place);
  const mixed = HEAT[low].map((value, i) => value + (HEAT[low + 1][i] - value) * (place - low));
  return Uint8ClampedArray.of(...mixed, 255);
});

/**
 * @param {Area} area
 * @param {Overview} overview
 * @param {number} fullScale
 * @param {string} colour
 */
export function paintWaveform({ pen, width, height }, overview, fullScale, colour) {
  const bars = Math.min(overview.columns, Math.floor(width / 2)), pitch = width / bars;
  const layers = [{ values: overview.peaks, alpha: 0.5 }, { values: overview.levels, alpha: 1 }];
  pen.fillStyle = colour;
  for (const { values, alpha } of layers) {
    pen.globalAlpha = alpha;
    pen.beginPath();
    for (let bar = 0; bar < bars; bar++) {
      const [first, end] = [bar, bar + 1].map((edge) => Math.floor(edge * values.length / bars));
      const value = Math.max(...values.subarray(first, end)) / (fullScale || 1);
      const size = Math.max(1, value * (height - 10));
      pen.rect(bar * pitch, (height - size) / 2, pitch, size);
    }
    pen.fill();
  }
}

/**
 * @param {Area} area
 * @param {Overview} overview
 * @param {number} fullPower
 * @param {Spectrum} spectrum
 */
export function paintSpectrogram({ pen, width, height }, overview, fullPower, spectrum) {
  const { columns, powers } = overview;
  const image = new ImageData(columns, ROWS);
  for (let i = 0; i < powers.length; i++) {
    const level = 1 + 10 * Math.log10(powers[i] / (fullPower || 1)) / RANGE_DB;
    const pixel = (ROWS - 1 - i % ROWS) * columns + Math.floor(i / ROWS);
    image.data.set(PALETTE[Math.floor(255 * Math.max(0, Math.min(1, level)))], 4 * pixel);
  }
  const picture = Object.assign(document.createElement("canvas"), { width: columns, height: ROWS });
  picture.getContext("2d")?.putImageData(image, 0, 0);
  pen.drawImage(picture, 0, 0, width, height);

  pen.textBaseline = "middle";
  for (const hz of [100, 300, 1000, 3000, 10000]) {
    const y = height * (1 - spectrum.height(hz));
    const label = hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`;
    if (y < 8) continue;
    pen.fillStyle = "rgb(8 8 18 / 65%)";
    pen.fillRect(0, y - 7, pen.measureText(label).width + 10, 14);
    pen.fillStyle = "#dfe2ee";
    pen.fillText(label, 6, y + 0.5);
  }
}

/**
 * @param {Area} area
 * @param {import("./api.js").Pitch[]} melody
 * @param {Span} span
 * @param {Spectrum} spectrum
 */
export function paintMelody({ pen, width, height }, melody, span, spectrum) {
  let last = { x: -Infinity, y: NaN };
  pen.beginPath();
  for (const { seconds, hz } of melody) {
    const x = (seconds - span.start) / span.length * width;
    if (x > width) break;
    if (x < 0 || x - last.x < 0.25) continue;
    const y = hz > 0 ? height * (1 - spectrum.height(hz)) : NaN;
    const continues = Math.abs(y - last.y) < height / 16; // a rest or a leap breaks the line
    if (!continues) pen.moveTo(x - 0.1, y);
    pen.lineTo(x, y);
    last = { x, y };
  }
  pen.lineJoin = pen.lineCap = "round";
  for (const [strokeStyle, lineWidth] of [["rgb(8 8 18 / 80%)", 4], [MELODY_COLOUR, 1.75]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
}

/**
 * @param {Area} area
 * @param {Span} span
 * @param {string} colour
 */
export function paintRuler({ pen, width, height }, span, colour) {
  const step = TICK_SECONDS.find((seconds) => seconds / span.length * width > 64) ?? 3600;
  const decimals = step < 0.1 ? 2 : step < 1 ? 1 : 0;
  pen.fillStyle = colour;
  for (let tick = Math.ceil(span.start / step); tick * step < span.start + span.length; tick++) {
    const x = Math.round((tick * step - span.start) / span.length * width);
    const label = clockTime(tick * step, decimals);
    pen.fillRect(x, height - 7, 1, 7);
    if (x + 5 + pen.measureText(label).width < width) pen.fillText(label, x + 5, height - 9);
  }
}

/**
 * A bar along the foot of the lane for each turn.
 * @param {Area} area
 * @param {import("./api.js").Turn[]} turns
 * @param {Span} span
 * @param {string} colour
 */
export function paintTurns({ pen, width, height }, turns, span, colour) {
  const BAR = 5, scale = width / span.length;
  pen.fillStyle = colour;
  for (const { start, end } of turns) {
    const left = (start - span.start) * scale, length = Math.max(1, (end - start) * scale);
    pen.globalAlpha = 0.1;
    pen.fillRect(left, 0, length, height);
    pen.globalAlpha = 1;
    pen.fillRect(left, height - BAR, length, BAR);
  }
}
