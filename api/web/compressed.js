// Random access to a compressed stem: find the bytes around the wanted samples, and decode those.

/** @typedef {import("./framing.js").Cut} Cut */

const LEAST_MARGIN_BYTES = 4096;

/**
 * Part of each channel, padded with silence.
 * @param {AudioBuffer} audio
 * @param {number} start
 * @param {number} frames
 */
export function excerpt(audio, start, frames) {
  return Array.from({ length: audio.numberOfChannels }, (_, channel) => {
    const part = new Float32Array(frames);
    audio.copyFromChannel(part.subarray(Math.max(-start, 0)), channel, Math.max(start, 0));
    return part;
  });
}

export class CompressedSource {
  #bytes;
  #framing;
  #decoder;
  /** @type {Cut[]} some that are known, in order; they guide later searches */
  #cuts;

  /**
   * @param {import("./sources.js").Bytes} bytes
   * @param {import("./framing.js").Framing} framing
   */
  constructor(bytes, framing) {
    this.#bytes = bytes;
    this.#framing = framing;
    this.#decoder = new OfflineAudioContext(1, 1, framing.rate);
    this.#cuts = [framing.first, framing.last];
    this.rate = framing.rate;
    this.frameBytes = 4 * framing.channels;
  }

  /** @type {import("./sources.js").Source["read"]} */
  async read(start, frames) {
    const { prefix, warmUpSeconds, last, channels } = this.#framing;
    if (start >= last.frame || start + frames <= 0) {
      return Array.from({ length: channels }, () => new Float32Array(frames));
    }
    const { piece, end } = await this.#fetch(start - warmUpSeconds * this.rate, start + frames);
    const file = new Uint8Array(prefix.length + piece.length);
    file.set(prefix);
    file.set(piece, prefix.length);
    const audio = await this.#decoder.decodeAudioData(file.buffer);
    // Decoders differ in how much they drop at the start of a piece, so count from its end.
    return excerpt(audio, start - (end - audio.length), frames);
  }

  /**
   * Guesses the bytes by interpolation, and looks in them for cuts, until they hold one on each side.
   * @param {number} from
   * @param {number} to
   */
  async #fetch(from, to) {
    const { first, last, unitSeconds } = this.#framing;
    let low = this.#cuts.findLast((cut) => cut.frame <= from) ?? first;
    let high = this.#cuts.find((cut) => cut.frame >= to) ?? last;
    const unitBytes = unitSeconds * this.rate * last.offset / last.frame;
    for (let margin = LEAST_MARGIN_BYTES + 2 * unitBytes;; margin *= 1.5) {
      const slope = (high.offset - low.offset) / (high.frame - low.frame);
      const start = Math.floor(low.offset + Math.max(0, (from - low.frame) * slope - margin));
      const end = Math.ceil(high.offset - Math.max(0, (high.frame - to) * slope - margin));
      const bytes = new Uint8Array(await this.#bytes.read(start, end));
      for (const cut of this.#framing.cutsIn(bytes, start)) {
        if (cut.frame <= from && cut.frame > low.frame) low = cut;
        if (cut.frame >= to && cut.frame < high.frame) high = cut;
      }
      if (low.offset >= start && high.offset <= end) {
        this.#remember(high);
        return { piece: bytes.subarray(low.offset - start, high.offset - start), end: high.frame };
      }
    }
  }

  /** @param {Cut} cut */
  #remember(cut) {
    const place = this.#cuts.findIndex((other) => other.offset >= cut.offset);
    if (this.#cuts[place].offset !== cut.offset) this.#cuts.splice(place, 0, cut);
  }
}
