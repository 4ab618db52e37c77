// What is heard: the stems as the listener has mixed them, or the original.
import { delayed, oneChannel, openOriginal } from "./sources.js";

/** @typedef {import("./sources.js").Source} Source */

/** Originals are decoded whole only while all of them fit in this many samples (200 MB). */
const MAX_DECODED_SAMPLES = 5e7;

export class Mixer {
  #transport;
  #result;
  /** @type {{source: Source | File, gain: number, setGain: (gain: number) => void}[]} */
  #stems;
  /** For each track, its microphone as it was uploaded. */
  #originals;
  /** Images add up to the original. Tracks do not, so comparing them takes the user's own files. */
  #areImages;

  /**
   * @param {import("./transport.js").Transport} transport
   * @param {import("./api.js").Result} result
   * @param {Source[]} stems
   */
  constructor(transport, result, stems) {
    this.#transport = transport;
    this.#result = result;
    this.#stems = stems.map((source) => this.#add(source));
    this.#originals = this.#stems.slice(0, 0);
    this.#areImages = result.stems.every((stem) => !stem.microphone);
  }

  get canBypass() {
    return this.#originals.length > 0;
  }

  get hasOriginal() {
    return this.#areImages || this.canBypass;
  }

  /** @returns {import("./mixdown.js").Part[]} */
  get heard() {
    const parts = [...this.#stems, ...this.#originals].filter(({ gain }) => gain);
    if (!parts.length) throw new Error("Everything is muted.");
    return parts.map(({ source, gain }) => {
      if (!(source instanceof File)) return { source, gain };
      throw new Error(`${source.name} is too long to decode here; bypass it in a new job instead.`);
    });
  }

  /**
   * @param {Source | File} source
   * @param {number} [start] of a File, in seconds
   */
  #add(source, start) {
    return { source, gain: 0, setGain: this.#transport.add(source, start) };
  }

  /**
   * Does nothing if the browser cannot decode them, or cannot tell which part each track is of.
   * @param {File[]} files
   * @param {number} rate of the stems
   * @param {AbortSignal} signal
   */
  async addOriginals(files, rate, signal) {
    const { input: { seconds, channels }, options, stems } = this.#result;
    if (this.#areImages || options.channels || options.audio_track) return;
    const mostChannels = files.length > 1 ? 2 * channels : channels; // each file may be stereo
    const isShort = seconds * rate * mostChannels <= MAX_DECODED_SAMPLES;
    const sources = await Promise.all(files.map((file) => openOriginal(file, rate, isShort))).catch(
      () => [],
    );
    const [first] = sources;
    if (signal.aborted || sources.length < 2 && !first) return;
    this.#originals = stems.map(({ microphone = 1, start_seconds = 0 }) => {
      if (first && files.length === 1) return this.#add(oneChannel(first, microphone - 1));
      const own = sources[microphone - 1];
      return this.#add(own ? delayed(own, start_seconds) : files[microphone - 1], start_seconds);
    });
  }

  /**
   * @param {{level: number, bypassed: boolean}[]} lanes
   * @param {boolean} original
   */
  mix(lanes, original) {
    lanes.forEach(({ level, bypassed }, index) => {
      const stem = this.#stems[index], microphone = this.#originals.at(index);
      stem.gain = original ? Number(this.#areImages) : bypassed ? 0 : level;
      // Each microphone is as loud as its track, so that soloing one compares just that one.
      if (microphone) microphone.gain = original || bypassed ? this.#result.gain * level : 0;
    });
    for (const { gain, setGain } of [...this.#stems, ...this.#originals]) setGain(gain);
  }
}
