// Where the server's FLAC, MP3 and Opus files can be cut, so that a piece decodes by itself.

/**
 * @typedef {{offset: number, frame: number}} Cut a byte offset, and the sample frame played there
 *
 * @typedef {object} Framing
 * @property {number} rate
 * @property {number} channels
 * @property {Uint8Array} prefix what a decoder needs in front of a piece
 * @property {Cut} first
 * @property {Cut} last
 * @property {number} unitSeconds the usual distance between cuts
 * @property {number} warmUpSeconds how long a decoder takes to settle after a cut
 * @property {(bytes: Uint8Array, offset: number) => Iterable<Cut>} cutsIn
 *
 * @typedef {{bytes: number, seconds: number}} Extent of the whole file
 */

/**
 * @param {Uint8Array} bytes
 * @param {number} at
 * @param {string} tag
 */
export const hasTag = (bytes, at, tag) =>
  [...tag].every((letter, i) => bytes[at + i] === letter.charCodeAt(0));

/** @param {Uint8Array} bytes */
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/**
 * @param {Uint8Array} bytes
 * @param {number} value
 */
function* placesOf(bytes, value) {
  for (let at = bytes.indexOf(value); at >= 0; at = bytes.indexOf(value, at + 1)) yield at;
}

/** @param {Uint8Array} bytes */
function crc8(bytes) {
  return bytes.reduce((crc, byte) => {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x80 ? 7 : 0)) & 0xff;
    return crc;
  }, 0);
}

/**
 * RFC 9639, section 9.1: each frame's header holds its number, coded like UTF-8, and a checksum.
 * @param {Uint8Array} head
 * @param {Extent} extent
 * @returns {Framing}
 */
function flacFraming(head, extent) {
  const view = viewOf(head), blockFrames = view.getUint16(10), rate = view.getUint32(18) >>> 12;
  const start = 42; // sources.js has taken out the blocks after the first
  const prefix = head.slice(0, 42).fill(0, 22); // the stream's information, less length and MD5
  prefix[21] &= 0xf0;
  const codes = head[start + 2];
  const extraBytes = ({ 6: 1, 7: 2 }[codes >> 4] ?? 0) + ({ 12: 1, 13: 2, 14: 2 }[codes & 15] ?? 0);
  return {
    rate,
    channels: (head[20] >> 1 & 7) + 1,
    prefix,
    first: { offset: start, frame: 0 },
    last: { offset: extent.bytes, frame: Math.round(extent.seconds * rate) },
    unitSeconds: blockFrames / rate,
    warmUpSeconds: 0,
    *cutsIn(bytes, offset) {
      for (const at of placesOf(bytes, 0xff)) {
        if (bytes[at + 1] !== 0xf8 || bytes[at + 2] !== codes) continue;
        if ((bytes[at + 3] ^ head[start + 3]) & 15) continue;
        const ones = Math.clz32(~bytes[at + 4] << 24), end = at + 4 + Math.max(ones, 1);
        if (crc8(bytes.subarray(at, end + extraBytes)) !== bytes[end + extraBytes]) continue;
        const number = bytes.subarray(at + 5, end)
          .reduce((high, byte) => high * 64 + (byte & 63), bytes[at + 4] & 0x7f >> ones);
        yield { offset: offset + at, frame: number * blockFrames };
      }
    },
  };
}

/**
 * At a constant bit rate, frames lie on a grid, give or take a byte of padding.
 * @param {Uint8Array} head begins with the Info frame, which holds no audio
 * @param {Extent} extent
 * @returns {Framing}
 */
function mp3Framing(head, extent) {
  const DELAY_FRAMES = 576 + 529; // LAME's and the decoder's
  const version = head[1] >> 3 & 3, divisor = [4, 0, 2, 1][version];
  const rate = [44100, 48000, 32000][head[2] >> 2 & 3] / divisor;
  const unitFrames = divisor === 1 ? 1152 : 576;
  /** @type {(bytes: Uint8Array, at: number) => boolean} */
  const isHeader = (bytes, at) =>
    bytes[at + 1] === head[1] && (bytes[at + 2] & 12) === (head[2] & 12);
  const info = head.findIndex((_, at) => hasTag(head, at, "Info"));
  const units = viewOf(head).getUint32(info + 8);
  const start = [...placesOf(head, 0xff)].find((at) => at > info + 156 && isHeader(head, at)) ?? 0;
  const unitBytes = (extent.bytes - start) / units;
  /** @type {(offset: number, unit: number) => Cut} */
  const cut = (offset, unit) => ({ offset, frame: unit * unitFrames - DELAY_FRAMES });
  return {
    rate,
    channels: head[3] >> 6 === 3 ? 1 : 2,
    prefix: new Uint8Array(),
    first: cut(start, 0),
    last: cut(extent.bytes, units),
    unitSeconds: unitFrames / rate,
    warmUpSeconds: 4 * unitFrames / rate,
    *cutsIn(bytes, offset) {
      for (const at of placesOf(bytes, 0xff)) {
        const place = (offset + at - start) / unitBytes, unit = Math.round(place);
        if (Math.abs(place - unit) * unitBytes < 2 && isHeader(bytes, at)) {
          yield cut(offset + at, unit);
        }
      }
    },
  };
}

/**
 * RFC 7845: each Ogg page states the sample position at its end.
 * @param {Uint8Array} head
 * @param {Extent} extent
 * @returns {Framing}
 */
function opusFraming(head, extent) {
  const RATE = 48000, SEGMENTS_AT = 27, SERIAL_AT = 14;
  const identity = SEGMENTS_AT + head[SEGMENTS_AT - 1];
  const preSkip = viewOf(head).getUint16(identity + 10, true);
  const serial = viewOf(head).getUint32(SERIAL_AT);

  /** @type {Framing["cutsIn"]} */
  function* cutsIn(bytes, offset) {
    const view = viewOf(bytes);
    for (const at of placesOf(bytes, "O".charCodeAt(0))) {
      const body = at + SEGMENTS_AT + bytes[at + SEGMENTS_AT - 1];
      if (!(body <= bytes.length) || !hasTag(bytes, at, "OggS")) continue;
      // A last segment of 255 bytes means that a packet goes on in the next page.
      if (view.getUint32(at + SERIAL_AT) !== serial || bytes[body - 1] === 255) continue;
      const end = bytes.subarray(at + SEGMENTS_AT, body).reduce((sum, size) => sum + size, body);
      yield { offset: offset + end, frame: Number(view.getBigInt64(at + 6, true)) - preSkip };
    }
  }
  const [, first] = cutsIn(head, 0); // after the two pages of headers
  return {
    rate: RATE,
    channels: head[identity + 9],
    prefix: head.slice(0, first.offset),
    first,
    last: { offset: extent.bytes, frame: Math.round(extent.seconds * RATE) },
    unitSeconds: 1,
    warmUpSeconds: 0.4,
    cutsIn,
  };
}

/**
 * @param {Uint8Array} head the start of a stem that is not WAV
 * @param {Extent} extent
 */
export function framingOf(head, extent) {
  if (hasTag(head, 0, "fLaC")) return flacFraming(head, extent);
  return hasTag(head, 0, "OggS") ? opusFraming(head, extent) : mp3Framing(head, extent);
}
