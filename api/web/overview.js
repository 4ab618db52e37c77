// The levels and spectra of a stretch of one stem, column by column. A stretch that would cost too
// much to read is sampled: one short piece for each column, coarsely at first and then finely.
import { ROWS } from "./spectrum.js";

const MAX_BYTES = 24e6;
const COLUMNS = 840;
const COLUMNS_PER_READ = 60;
const SAMPLED_COLUMNS = 256;
const WINDOWS_PER_COLUMN = 4;
const REPORT_MILLISECONDS = 250;

/** @typedef {{start: number, frames: number}} View in frames */

/**
 * 0, then the halves, then the quarters, and so on.
 * @param {number} count a power of two
 */
function* coarseToFine(count) {
  yield { column: 0, reach: count };
  for (let reach = count / 2; reach >= 1; reach /= 2) {
    for (let column = reach; column < count; column += 2 * reach) yield { column, reach };
  }
}

export class Overview {
  /** The highest sample and the highest spectral power so far. */
  peak = 0;
  peakPower = 0;
  #source;
  #view;
  #spectrum;
  #isSampled;

  /**
   * @param {import("./sources.js").Source} source
   * @param {View} view
   * @param {import("./spectrum.js").Spectrum} spectrum
   */
  constructor(source, view, spectrum) {
    this.#source = source;
    this.#view = view;
    this.#spectrum = spectrum;
    this.#isSampled = view.frames * source.frameBytes > MAX_BYTES;
    this.columns = this.#isSampled ? SAMPLED_COLUMNS : COLUMNS;
    this.peaks = new Float32Array(this.columns);
    this.levels = new Float32Array(this.columns); // RMS
    this.powers = new Float32Array(this.columns * ROWS);
  }

  /**
   * @param {() => void} onProgress
   * @param {AbortSignal} signal
   */
  async fill(onProgress, signal) {
    let reportedAt = -Infinity;
    for (const step of this.#isSampled ? this.#sample() : this.#scan()) {
      await step();
      if (signal.aborted) return;
      if (performance.now() < reportedAt + REPORT_MILLISECONDS) continue;
      reportedAt = performance.now();
      onProgress();
    }
    onProgress();
  }

  *#scan() {
    const span = this.#view.frames / this.columns, margin = this.#spectrum.size;
    for (let first = 0; first < this.columns; first += COLUMNS_PER_READ) {
      yield async () => {
        const start = Math.floor(this.#view.start + first * span) - margin;
        const frames = Math.ceil(COLUMNS_PER_READ * span) + 2 * margin;
        const channels = await this.#source.read(start, frames);
        for (let i = 0; i < COLUMNS_PER_READ; i++) {
          this.#measure(first + i, channels, margin + Math.floor(i * span), Math.ceil(span));
        }
        await new Promise((resolve) => setTimeout(resolve)); // lets the page paint
      };
    }
  }

  *#sample() {
    const span = this.#view.frames / this.columns;
    const affordable = Math.floor(MAX_BYTES / this.columns / this.#source.frameBytes);
    const frames = Math.max(this.#spectrum.size, affordable);
    for (const { column, reach } of coarseToFine(this.columns)) {
      yield async () => {
        const start = Math.floor(this.#view.start + column * span + Math.max(0, span - frames) / 2);
        this.#measure(column, await this.#source.read(start, frames), 0, frames);
        for (let other = column + 1; other < column + reach; other++) {
          this.peaks[other] = this.peaks[column];
          this.levels[other] = this.levels[column];
          this.powers.copyWithin(other * ROWS, column * ROWS, (column + 1) * ROWS);
        }
      };
    }
  }

  /**
   * @param {number} column
   * @param {Float32Array[]} channels
   * @param {number} start
   * @param {number} frames
   */
  #measure(column, channels, start, frames) {
    let peak = 0, energy = 0;
    for (const samples of channels) {
      for (let t = start; t < start + frames; t++) {
        peak = Math.max(peak, Math.abs(samples[t]));
        energy += samples[t] ** 2;
      }
    }
    this.peaks[column] = peak;
    this.levels[column] = Math.sqrt(energy / frames / channels.length);
    this.peak = Math.max(this.peak, peak);

    // The channels take turns, since their sum could cancel.
    const size = this.#spectrum.size;
    const rows = this.powers.subarray(column * ROWS, (column + 1) * ROWS).fill(0);
    const places = Math.max(1, Math.min(WINDOWS_PER_COLUMN, Math.floor(frames / size)));
    const windows = Math.max(places, channels.length);
    for (let i = 0; i < windows; i++) {
      const middle = start + frames * (i % places + 0.5) / places;
      this.#spectrum.accumulate(channels[i % channels.length], Math.floor(middle - size / 2), rows);
    }
    this.peakPower = Math.max(this.peakPower, ...rows);
  }
}
