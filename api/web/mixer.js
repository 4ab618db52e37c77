// What is heard: the stems as the listener has mixed them, or the original.
import { localBytes, openSource } from "./sources.js";

/** Compressed files are decoded whole only while all of them fit in this many samples (400 MB). */
const MAX_DECODED_SAMPLES = 1e8;

/** @typedef {import("./sources.js").Bytes} Bytes */

export class Mixer {
  /** @type {(import("./sources.js").Source | null)[]} for each stem; null if it is streamed */
  sources = [];
  /** @type {((gain: number) => void)[]} */
  #stemGains = [];
  /** @type {((gain: number) => void)[]} */
  #inputGains = [];
  #transport;
  #result;

  /**
   * @param {import("./transport.js").Transport} transport
   * @param {import("./api.js").Result} result
   */
  constructor(transport, result) {
    this.#transport = transport;
    this.#result = result;
  }

  /** Images add up to the original. Tracks do not, so comparing them takes the user's own files. */
  get #areImages() {
    return this.#result.stems.every((stem) => !stem.microphone);
  }

  get hasOriginal() {
    return this.#areImages || this.#inputGains.length > 0;
  }

  /**
   * @param {Bytes[]} stems
   * @param {File[]} inputs empty unless they were uploaded from this page
   * @param {AbortSignal} signal
   */
  async open(stems, inputs, signal) {
    const { rate, frames, channels } = this.#result.input;
    const originals = this.#areImages ? [] : inputs.map((file) => localBytes(file, signal));
    const stemChannels = this.#result.stems.reduce((sum, stem) => sum + stem.channels, 0);
    const inputChannels = inputs.length > 1 ? 2 * channels : channels; // each may be stereo
    const allChannels = stemChannels + (originals.length ? inputChannels : 0);
    const isShort = frames * allChannels <= MAX_DECODED_SAMPLES;

    const files = [...stems, ...originals];
    const sources = await Promise.all(files.map((bytes) => openSource(bytes, rate, isShort)));
    signal.throwIfAborted();
    this.sources = sources.slice(0, stems.length);
    // A short original that did not decode is in a format that this browser lacks.
    const playable = isShort && sources.includes(null, stems.length) ? stems : files;
    const gains = playable.map((bytes, i) => this.#transport.add(sources[i] ?? bytes.url()));
    this.#stemGains = gains.slice(0, stems.length);
    this.#inputGains = gains.slice(stems.length);
  }

  /**
   * @param {number[]} levels of the stems
   * @param {boolean} original
   */
  mix(levels, original) {
    const { stems } = this.#result;
    this.#stemGains.forEach((set, i) => set(original ? Number(this.#areImages) : levels[i]));
    // Each microphone is as loud as its track, so that soloing one compares just that one.
    this.#inputGains.forEach((set, input, all) => {
      const own = levels.filter((_, i) => all.length === 1 || stems[i].microphone === input + 1);
      const unclaimed = levels.every(Boolean) ? 1 : 0;
      set(original ? this.#result.gain * (own.length ? Math.max(...own) : unclaimed) : 0);
    });
  }
}
