// Plays several files as one. Chunks of all of them are scheduled on the audio clock together, so
// they stay aligned to the sample, and if one is late, all of them wait for it.
import { isAbort } from "./words.js";

const CHUNK_SECONDS = 1;
const AHEAD_SECONDS = 3; // background tabs run timers only once a second
const START_DELAY_SECONDS = 0.04;
const POLL_MILLISECONDS = 100;
const FADE_SECONDS = 0.008;
const MAX_DRIFT_SECONDS = 0.25;

/** @typedef {import("./sources.js").Source} Source */

/**
 * Keeps a media element near the transport's position, by bending its speed or else by seeking.
 * @param {HTMLAudioElement} media
 * @param {number} seconds negative before its recorder started
 */
function follow(media, seconds) {
  media.muted = seconds < 0;
  if (media.muted || media.seeking || media.ended) return;
  const lag = seconds - media.currentTime;
  if (Math.abs(lag) > MAX_DRIFT_SECONDS) media.currentTime = seconds;
  else media.playbackRate = 1 + (Math.abs(lag) < 0.002 ? 0 : Math.max(-0.05, Math.min(0.05, lag)));
}

/** @param {number} rate */
function createContext(rate) {
  try {
    // At the files' own rate, chunks join without a seam.
    return new AudioContext({ sampleRate: rate, latencyHint: "playback" });
  } catch {
    return new AudioContext();
  }
}

export class Transport {
  /** Called when it starts or stops playing. */
  onchange = () => {};
  /** @type {(error: unknown) => void} */
  onerror = () => {};

  #context;
  #rate;
  #frames;
  /** @type {{source: Source, input: AudioNode}[]} */
  #sources = [];
  /** @type {{media: HTMLAudioElement, start: number}[]} */
  #media = [];
  /** @type {Set<AudioBufferSourceNode>} */
  #scheduled = new Set();
  /** @type {object | null} identifies the current spell of playing */
  #run = null;
  /** In frames: where the audio last set off, and how far it is scheduled. */
  #from = 0;
  #until = 0;
  /** The context's time at #from. */
  #fromTime = Infinity;

  /**
   * @param {number} rate
   * @param {number} frames
   */
  constructor(rate, frames) {
    this.#context = createContext(rate);
    this.#rate = rate;
    this.#frames = frames;
  }

  get playing() {
    return this.#run !== null;
  }

  get seconds() {
    const elapsed = Math.max(0, this.#context.currentTime - this.#fromTime);
    return Math.min(this.#from / this.#rate + elapsed, this.#until / this.#rate);
  }

  /**
   * Adds a file, silent at first, and returns the function that sets its gain.
   * @param {Source | File} source a File is streamed, and only roughly aligned
   * @param {number} [start] where a File begins, in seconds
   * @returns {(gain: number) => void}
   */
  add(source, start = 0) {
    const input = new GainNode(this.#context, { gain: 0 });
    input.connect(this.#context.destination);
    if (source instanceof File) {
      const media = new Audio(URL.createObjectURL(source));
      this.#context.createMediaElementSource(media).connect(input);
      this.#media.push({ media, start });
    } else {
      this.#sources.push({ source, input });
    }
    if (this.playing) this.seek(this.seconds);
    return (gain) => input.gain.setTargetAtTime(gain, this.#context.currentTime, FADE_SECONDS);
  }

  play() {
    if (this.#run) return;
    if (this.#from >= this.#frames) this.#from = this.#until = 0;
    const run = this.#run = {};
    this.#context.resume();
    for (const { media, start } of this.#media) {
      media.currentTime = Math.max(0, this.seconds - start);
      media.play().catch((error) => isAbort(error) || this.onerror(error));
    }
    this.#feed(run).catch((error) => run === this.#run && this.#fail(error));
    this.onchange();
  }

  pause() {
    this.#from = this.#until = Math.round(this.seconds * this.#rate);
    this.#fromTime = Infinity;
    this.#run = null;
    for (const node of this.#scheduled) node.stop();
    for (const { media } of this.#media) media.pause();
    this.onchange();
  }

  /** @param {number} seconds */
  seek(seconds) {
    const wasPlaying = this.playing;
    this.pause();
    const frame = Math.max(0, Math.min(this.#frames, Math.round(seconds * this.#rate)));
    this.#from = this.#until = frame;
    if (wasPlaying && frame < this.#frames) this.play();
    else this.onchange();
  }

  close() {
    this.pause();
    for (const { media } of this.#media) {
      URL.revokeObjectURL(media.src);
      media.removeAttribute("src");
      media.load();
    }
    this.#context.close();
  }

  /** @param {unknown} error */
  #fail(error) {
    this.pause();
    this.onerror(error);
  }

  /** @param {object} run */
  async #feed(run) {
    while (run === this.#run) {
      const ahead = this.#until / this.#rate - this.seconds;
      const frames = Math.min(CHUNK_SECONDS * this.#rate, this.#frames - this.#until);
      if (frames === 0 && ahead <= 0) return this.pause();
      if (frames > 0 && ahead < AHEAD_SECONDS) {
        const reads = this.#sources.map(({ source }) => source.read(this.#until, frames));
        const chunks = await Promise.all(reads);
        if (run === this.#run) this.#schedule(chunks, frames);
      } else {
        for (const { media, start } of this.#media) follow(media, this.seconds - start);
        await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      }
    }
  }

  /**
   * @param {Float32Array<ArrayBuffer>[][]} chunks the channels of each source
   * @param {number} length
   */
  #schedule(chunks, length) {
    const nodes = chunks.map((channels, index) => {
      const numberOfChannels = channels.length;
      const buffer = new AudioBuffer({ length, numberOfChannels, sampleRate: this.#rate });
      channels.forEach((samples, channel) => buffer.copyToChannel(samples, channel));
      const node = new AudioBufferSourceNode(this.#context, { buffer });
      node.connect(this.#sources[index].input);
      node.onended = () => this.#scheduled.delete(node);
      this.#scheduled.add(node);
      return node;
    });
    const { currentTime, sampleRate } = this.#context;
    let when = this.#fromTime + (this.#until - this.#from) / this.#rate;
    if (when === Infinity || when < currentTime + START_DELAY_SECONDS / 2) {
      when = Math.ceil((currentTime + START_DELAY_SECONDS) * sampleRate) / sampleRate;
      this.#from = this.#until;
      this.#fromTime = when;
    }
    for (const node of nodes) node.start(when);
    this.#until += length;
  }
}
