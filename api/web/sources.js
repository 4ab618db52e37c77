// Random access to the samples of an audio file, without holding more of it than is asked for.

/**
 * @typedef {object} Bytes A file, on the server or on this computer.
 * @property {(start: number, end: number) => Promise<ArrayBuffer>} read `end` may be Infinity
 * @property {() => string} url for a media element
 *
 * @typedef {object} Source
 * @property {number} channels
 * @property {number} frameBytes what one frame costs to read; 0 if it is in memory
 * @property {(start: number, frames: number) => Promise<Float32Array<ArrayBuffer>[]>} read
 *   pads with silence outside the file
 */

const HEADER_BYTES = 1 << 16;
const FLOAT = 3;
const EXTENSIBLE = 0xfffe;

/** @type {Record<string, (view: DataView, at: number) => number>} by format tag and frame size */
const SAMPLE_READERS = {
  "1/2": (view, at) => view.getInt16(at, true) / 2 ** 15,
  "1/3": (view, at) => (view.getInt8(at + 2) * 65536 + view.getUint16(at, true)) / 2 ** 23,
  [`${FLOAT}/4`]: (view, at) => view.getFloat32(at, true),
};

/**
 * Where each chunk's contents begin, up to the samples.
 * @param {DataView} view
 */
function findChunks(view) {
  /** @param {number} at */
  const tag = (at) => String.fromCharCode(...new Uint8Array(view.buffer, at, 4));
  /** @type {Map<string, number>} */
  const chunks = new Map();
  if (view.byteLength < 12 || !["RIFF", "RF64"].includes(tag(0)) || tag(8) !== "WAVE") {
    return chunks;
  }
  for (let at = 12; at + 8 <= view.byteLength && !chunks.has("data");) {
    const size = view.getUint32(at + 4, true);
    chunks.set(tag(at), at + 8);
    at += 8 + size + size % 2;
  }
  return chunks;
}

/**
 * @param {Bytes} bytes
 * @param {number} rate
 * @returns {Promise<Source | null>} null unless it is uncompressed WAV at that rate
 */
async function openWav(bytes, rate) {
  const header = new DataView(await bytes.read(0, HEADER_BYTES));
  const chunks = findChunks(header);
  const [format, data] = [chunks.get("fmt "), chunks.get("data")];
  if (!format || !data || header.getUint32(format + 4, true) !== rate) return null;
  const channels = header.getUint16(format + 2, true);
  const frameBytes = header.getUint16(format + 12, true);
  const sampleBytes = frameBytes / channels;
  const tagAt = header.getUint16(format, true) === EXTENSIBLE ? format + 24 : format;
  const sampleAt = SAMPLE_READERS[`${header.getUint16(tagAt, true)}/${sampleBytes}`];
  if (!sampleAt) return null;
  const statedBytes = header.getUint32(data - 4, true);
  const length = statedBytes % 0xffffffff ? Math.floor(statedBytes / frameBytes) : Infinity;

  /** @type {Source["read"]} */
  async function read(start, frames) {
    const samples = Array.from({ length: channels }, () => new Float32Array(frames));
    const [first, end] = [Math.max(start, 0), Math.min(start + frames, length)];
    if (first >= end) return samples;
    const offset = Number(data) + first * frameBytes;
    const view = new DataView(await bytes.read(offset, offset + (end - first) * frameBytes));
    const got = Math.floor(view.byteLength / frameBytes);
    samples.forEach((channel, c) => {
      for (let t = 0; t < got; t++) {
        channel[first - start + t] = sampleAt(view, t * frameBytes + c * sampleBytes);
      }
    });
    return samples;
  }
  return { channels, frameBytes, read };
}

/**
 * @param {Bytes} bytes
 * @param {number} rate
 * @returns {Promise<Source | null>} null if the browser cannot decode it
 */
async function decodeWhole(bytes, rate) {
  const file = await bytes.read(0, Infinity);
  const audio = await new OfflineAudioContext(1, 1, rate).decodeAudioData(file).catch(() => null);
  if (!audio) return null;
  const whole = Array.from({ length: audio.numberOfChannels }, (_, c) => audio.getChannelData(c));
  return {
    channels: whole.length,
    frameBytes: 0,
    read: (start, frames) =>
      Promise.resolve(whole.map((channel) => {
        const part = new Float32Array(frames);
        const skipped = Math.min(Math.max(-start, 0), frames);
        part.set(channel.subarray(Math.max(start, 0), Math.max(start + frames, 0)), skipped);
        return part;
      })),
  };
}

/**
 * WAV is read piece by piece. A compressed file can only be decoded whole, so a long one gives
 * null, and is left to a media element.
 * @param {Bytes} bytes
 * @param {number} rate
 * @param {boolean} isShort
 */
export async function openSource(bytes, rate, isShort) {
  return await openWav(bytes, rate) ?? (isShort ? await decodeWhole(bytes, rate) : null);
}

/**
 * @param {File} file
 * @param {AbortSignal} signal releases the file's URL
 * @returns {Bytes}
 */
export function localBytes(file, signal) {
  const url = URL.createObjectURL(file);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return {
    read: (start, end) => file.slice(start, Math.min(end, file.size)).arrayBuffer(),
    url: () => url,
  };
}
