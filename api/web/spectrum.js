// Short-time power spectra on a logarithmic frequency axis.

export const ROWS = 192;
const LOWEST_HZ = 50;
const HIGHEST_HZ = 20000;
const WINDOW_SECONDS = 0.05;

export class Spectrum {
  /** Frames in the window: a power of two. */
  size;
  #octaves;
  #window;
  #cosines;
  #sines;
  #reversed;
  #edges;
  #real;
  #imaginary;

  /** @param {number} rate */
  constructor(rate) {
    const bits = Math.round(Math.log2(rate * WINDOW_SECONDS));
    const size = this.size = 2 ** bits;
    /** @param {(index: number) => number} value */
    const table = (value) => Float32Array.from({ length: size }, (_, index) => value(index));
    this.#octaves = Math.log2(Math.min(rate / 2, HIGHEST_HZ) / LOWEST_HZ);
    this.#cosines = table((k) => Math.cos(2 * Math.PI * k / size));
    this.#sines = table((k) => -Math.sin(2 * Math.PI * k / size));
    this.#window = table((t) => 2 * (1 - this.#cosines[t]) / size); // Hann; a sine reads as its peak
    this.#reversed = new Uint32Array(size);
    for (let t = 1; t < size; t++) {
      this.#reversed[t] = this.#reversed[t >> 1] >> 1 | (t & 1) << bits - 1;
    }
    this.#edges = Array.from(
      { length: ROWS + 1 },
      (_, row) => LOWEST_HZ * 2 ** (this.#octaves * row / ROWS) * size / rate,
    );
    this.#real = new Float32Array(size);
    this.#imaginary = new Float32Array(size);
  }

  /**
   * From 0 at the bottom of the axis to 1 at its top.
   * @param {number} hz
   */
  height(hz) {
    return Math.log2(hz / LOWEST_HZ) / this.#octaves;
  }

  /**
   * Raises each row to the power that one window has there.
   * @param {Float32Array} samples
   * @param {number} start
   * @param {Float32Array} rows
   */
  accumulate(samples, start, rows) {
    const real = this.#real, imaginary = this.#imaginary.fill(0);
    for (let t = 0; t < this.size; t++) {
      real[this.#reversed[t]] = samples[start + t] * this.#window[t];
    }
    this.#transform();
    /** @param {number} bin */
    const power = (bin) => real[bin] ** 2 + imaginary[bin] ** 2;
    for (let row = 0; row < ROWS; row++) {
      const middle = (this.#edges[row] + this.#edges[row + 1]) / 2, below = Math.floor(middle);
      let most = power(below) + (power(below + 1) - power(below)) * (middle - below);
      for (let bin = Math.ceil(this.#edges[row]); bin < this.#edges[row + 1]; bin++) {
        most = Math.max(most, power(bin));
      }
      rows[row] = Math.max(rows[row], most);
    }
  }

  /** A radix-2 FFT in place, of input in bit-reversed order. */
  #transform() {
    const real = this.#real, imaginary = this.#imaginary, size = this.size;
    for (let half = 1; half < size; half *= 2) {
      for (let k = 0; k < half; k++) {
        const turn = k * size / (2 * half), cosine = this.#cosines[turn], sine = this.#sines[turn];
        for (let a = k, b = k + half; b < size; a += 2 * half, b += 2 * half) {
          const x = real[b] * cosine - imaginary[b] * sine;
          const y = real[b] * sine + imaginary[b] * cosine;
          real[b] = real[a] - x;
          imaginary[b] = imaginary[a] - y;
          real[a] += x;
          imaginary[a] += y;
        }
      }
    }
  }
}
