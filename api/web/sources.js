// Random access to the samples of an audio file, without holding more of it than is asked for.
import { CompressedSource, excerpt } from "./compressed.js";
import { framingOf, hasTag } from "./framing.js";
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
  const wav = openWav(bytes, head);
  if (wav) return wav;
  const { kept, skipped } = await findTags(bytes, head);
  /** @type {Bytes} */
  const audio = {
    size: bytes.size - skipped,
    read: (start, end) => bytes.read(start + skipped, end + skipped),
  };
  const start = skipped ? new Uint8Array(await audio.read(0, HEAD_BYTES)) : head;
  start.set(kept);
  return new CompressedSource(audio, framingOf(start, { bytes: audio.size, seconds }));
}

/**
 * Tags may hold a large cover. The file is read as if all but its first bytes, `kept`, began
 * `skipped` bytes earlier.
 * @param {Bytes} bytes
 * @param {Uint8Array} head
 */
async function findTags(bytes, head) {
  const ID3_HEADER = 10, FLAC_HEADER = 42, LAST_BLOCK = 0x80;
  if (hasTag(head, 0, "ID3")) {
    const size = head.subarray(6, ID3_HEADER).reduce((high, byte) => high * 128 + byte);
    return { kept: [], skipped: ID3_HEADER + size };
  }
  if (!hasTag(head, 0, "fLaC")) return { kept: [], skipped: 0 };
  let end = 4;
  for (let isLast = 0; !isLast;) {
    const header = end + 4 <= head.length
      ? new DataView(head.buffer, end)
      : new DataView(await bytes.read(end, end + 4));
    isLast = header.getUint8(0) & LAST_BLOCK;
    end += 4 + (header.getUint32(0) & 0xffffff);
  }
  const kept = head.slice(0, FLAC_HEADER);
  kept[4] = LAST_BLOCK;
  return { kept, skipped: end - FLAC_HEADER };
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
 * Puts a recorder that started late on the common timeline.
 * @type {(source: Source, seconds: number) => Source}
 */
export const delayed = (source, seconds) => ({
  rate: source.rate,
  frameBytes: source.frameBytes,
  read: (start, frames) => source.read(start - Math.round(seconds * source.rate), frames),
});

/** @type {(source: Source, channel: number) => Source} */
export const oneChannel = (source, channel) => ({
  rate: source.rate,
  frameBytes: source.frameBytes,
  read: async (start, frames) => [(await source.read(start, frames))[channel]],
});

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
