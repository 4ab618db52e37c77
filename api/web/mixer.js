// What is heard: the stems as the listener has mixed them, or the original.
import { openOriginal } from "./sources.js";

/** Originals are decoded whole only while all of them fit in this many samples (200 MB). */
const MAX_DECODED_SAMPLES = 5e7;

export class Mixer {
  #transport;
  #result;
  #stemGains;
  /** @type {((gain: number) => void)[]} */
  #inputGains = [];
  /** Images add up to the original. Tracks do not, so comparing them takes the user's own files. */
  #areImages;

  /**
   * @param {import("./transport.js").Transport} transport
   * @param {import("./api.js").Result} result
   * @param {import("./sources.js").Source[]} stems
   */
  constructor(transport, result, stems) {
    this.#transport = transport;
    this.#result = result;
    this.#stemGains = stems.map((source) => transport.add(source));
    this.#areImages = result.stems.every((stem) => !stem.microphone);
  }

  get hasOriginal() {
    return this.#areImages || this.#inputGains.length > 0;
  }

  /**
   * Does nothing if the browser cannot decode them.
   * @param {File[]} files
   * @param {number} rate of the stems
   * @param {AbortSignal} signal
   */
  async addOriginals(files, rate, signal) {
    if (this.#areImages) return;
    const { seconds, channels } = this.#result.input;
    const mostChannels = files.length > 1 ? 2 * channels : channels; // each file may be stereo
    const isShort = seconds * rate * mostChannels <= MAX_DECODED_SAMPLES;
    const sources = await Promise.all(files.map((file) => openOriginal(file, rate, isShort))).catch(
      () => [],
    );
    if (signal.aborted) return;
    this.#inputGains = sources.map((source, i) => this.#transport.add(source ?? files[i]));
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
