// Random access to the samples of an audio file, without holding more of it than is asked for.
import { CompressedSource, excerpt } from "./compressed.js";
import { framingOf } from "./framing.js";
import { openWav } from "./wav.js";

/**
 * @typedef {object} Bytes A file, on the server or on this computer.
 * @property {number} size
 * @property {(start: number, end: number) => Promise<ArrayBuffer>} read
 *
 * @typedef {object} Source
 * @property {number} rate
 * @property {number} frameBytes what one frame costs to read
 * @property {(start: number, frames: number) => Promise<Float32Array<ArrayBuffer>[]>} read
 *   gives each channel, padded with silence outside the file
 */

const HEAD_BYTES = 1 << 16;

/**
 * @param {Bytes} bytes
 * @param {number} seconds
 * @returns {Promise<Source>}
 */
export async function openStem(bytes, seconds) {
  const head = new Uint8Array(await bytes.read(0, HEAD_BYTES));
  return openWav(bytes, head) ??
    new CompressedSource(bytes, framingOf(head, { bytes: bytes.size, seconds }));
}

/**
 * Tracks keep their own files' rates, but play together. Linear interpolation does for a preview.
 * @param {Source} source
 * @param {number} rate at least the source's
 * @returns {Source}
 */
export function atRate(source, rate) {
  if (source.rate === rate) return source;
  const step = source.rate / rate;
  return {
    rate,
    frameBytes: source.frameBytes * step,
    async read(start, length) {
      const first = Math.floor(start * step);
      const channels = await source.read(first, Math.ceil(length * step) + 2);
      return channels.map((samples) =>
        new Float32Array(length).map((_, i) => {
          const at = (start + i) * step - first, whole = Math.floor(at);
          return samples[whole] + (at - whole) * (samples[whole + 1] - samples[whole]);
        })
      );
    },
  };
}

/**
 * A user's own file can be anything, so unless it is plain WAV it can only be decoded whole.
 * @param {File} file
 * @param {number} rate
 * @param {boolean} isShort
 * @returns {Promise<Source | null>} null for a long file that must be streamed
 */
export async function openOriginal(file, rate, isShort) {
  /** @type {Bytes} */
  const bytes = { size: file.size, read: (start, end) => file.slice(start, end).arrayBuffer() };
  const wav = openWav(bytes, new Uint8Array(await bytes.read(0, HEAD_BYTES)));
  if (wav?.rate === rate) return wav;
  if (!isShort) return null;
  const audio = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  return {
    rate,
    frameBytes: 0,
    read: (start, frames) => Promise.resolve(excerpt(audio, start, frames)),
  };
}
