// Random access to an uncompressed WAV or RF64 file, and the header to write one.
import { hasTag } from "./framing.js";

const EXTENSIBLE = 0xfffe;

/** @type {Record<string, (view: DataView, at: number) => number>} by format tag and sample size */
const SAMPLE_READERS = {
  "1/2": (view, at) => view.getInt16(at, true) / 2 ** 15,
  "1/3": (view, at) => (view.getInt8(at + 2) * 65536 + view.getUint16(at, true)) / 2 ** 23,
  "3/4": (view, at) => view.getFloat32(at, true),
};

/**
 * Where a chunk's contents begin, or 0.
 * @param {Uint8Array} head
 * @param {string} tag
 */
function findChunk(head, tag) {
  for (let at = 12; hasTag(head, 8, "WAVE") && at + 8 <= head.length;) {
    if (hasTag(head, at, tag)) return at + 8;
    const size = new DataView(head.buffer).getUint32(at + 4, true);
    at += 8 + size + size % 2;
  }
  return 0;
}

/**
 * @param {import("./sources.js").Bytes} bytes
 * @param {Uint8Array} head its start
 * @returns {import("./sources.js").Source | null} null for any other kind of file
 */
export function openWav(bytes, head) {
  const format = findChunk(head, "fmt "), data = findChunk(head, "data");
  if (!format || !data) return null;
  const header = new DataView(head.buffer);
  const channels = header.getUint16(format + 2, true);
  const frameBytes = header.getUint16(format + 12, true), sampleBytes = frameBytes / channels;
  const tagAt = header.getUint16(format, true) === EXTENSIBLE ? format + 24 : format;
  const sampleAt = SAMPLE_READERS[`${header.getUint16(tagAt, true)}/${sampleBytes}`];
  if (!sampleAt) return null;
  const statedBytes = header.getUint32(data - 4, true) % 0xffffffff || Infinity;
  const length = Math.floor(Math.min(statedBytes, bytes.size - data) / frameBytes);

  /** @type {import("./sources.js").Source["read"]} */
  async function read(start, frames) {
    const samples = Array.from({ length: channels }, () => new Float32Array(frames));
    const first = Math.max(start, 0), end = Math.min(start + frames, length);
    if (first >= end) return samples;
    const view = new DataView(await bytes.read(data + first * frameBytes, data + end * frameBytes));
    samples.forEach((channel, c) => {
      for (let t = 0; t < end - first; t++) {
        channel[first - start + t] = sampleAt(view, t * frameBytes + c * sampleBytes);
      }
    });
    return samples;
  }
  return { rate: header.getUint32(format + 4, true), frameBytes, read };
}

/**
 * For 32-bit floats, which cannot clip.
 * @param {number} rate
 * @param {number} channels
 * @param {number} frames
 */
export function floatWavHeader(rate, channels, frames) {
  const FLOAT = 3, frameBytes = 4 * channels, bytes = frames * frameBytes;
  /** @type {(low: number, high: number) => number} */
  const halves = (low, high) => low + high * 65536;
  const format = [halves(FLOAT, channels), rate, rate * frameBytes, halves(frameBytes, 32)];
  const [start, middle, end] = [[36 + bytes], [16, ...format], [bytes]].map((w) =>
    Uint32Array.from(w)
  );
  return new Blob(["RIFF", start, "WAVEfmt ", middle, "data", end]);
}
