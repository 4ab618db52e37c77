// Makes one WAV file of what the listener hears, a few seconds at a time.
import { floatWavHeader } from "./wav.js";

const CHUNK_FRAMES = 1 << 17;
const MOST_BYTES = 2 ** 32 - 100;

/** @typedef {{source: import("./sources.js").Source, gain: number}} Part */

/**
 * @param {Part[]} parts all at one rate; a mono part goes to every channel
 * @param {number} frames
 * @param {(share: number) => void} onProgress
 */
export async function mixDown(parts, frames, onProgress) {
  const firsts = await Promise.all(parts.map(({ source }) => source.read(0, 1)));
  const channels = Math.max(...firsts.map((first) => first.length));
  if (4 * channels * frames > MOST_BYTES) throw new Error("It would be over 4 GB.");
  const pieces = [floatWavHeader(parts[0].source.rate, channels, frames)];
  for (let start = 0; start < frames; start += CHUNK_FRAMES) {
    const length = Math.min(CHUNK_FRAMES, frames - start);
    const chunks = await Promise.all(parts.map(({ source }) => source.read(start, length)));
    const mix = new Float32Array(length * channels);
    chunks.forEach((chunk, index) => {
      for (let c = 0; c < channels; c++) {
        const samples = chunk[c % chunk.length], { gain } = parts[index];
        for (let t = 0; t < length; t++) mix[t * channels + c] += gain * samples[t];
      }
    });
    pieces.push(new Blob([mix])); // which the browser may keep on the disk
    onProgress((start + length) / frames);
  }
  return new Blob(pieces, { type: "audio/wav" });
}
