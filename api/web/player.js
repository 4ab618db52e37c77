// The player's controls and timeline.
import { element, find, fromTemplate, say, Surface } from "./dom.js";
import { Lane } from "./lane.js";
import { mixDown } from "./mixdown.js";
import { Mixer } from "./mixer.js";
import { Overview } from "./overview.js";
import { paintMelody, paintRuler, paintSpectrogram, paintTurns, paintWaveform } from "./paint.js";
import { Spectrum } from "./spectrum.js";
import { Transport } from "./transport.js";
import { clockTime, isAbort, messageOf } from "./words.js";

const ZOOM_FACTOR = 4;
const SHORTEST_VIEW_SECONDS = 2;
const STEP_SECONDS = 5;

export class Player {
  element = fromTemplate("player-template");
  #ruler = find(".ruler", HTMLElement, this.element);
  #notice = find(".notice", HTMLElement, this.element);
  #hearsOriginal = false;
  #showsSpectrogram = false;
  /** @type {import("./api.js").Pitch[]} */
  #melody = [];
  /** @type {number | null} where the pointer is, in seconds, while it drags */
  #dragged = null;
  #analysis = new AbortController();
  #animation = 0;
  #sources;
  #leadLane;
  #mixName;
  #rate;
  #length;
  /** @type {import("./paint.js").Span} */
  #span;
  #spectrum;
  #transport;
  #mixer;
  #lanes;
  #rulerSurface;
  #signal;

  /**
   * @param {import("./api.js").Result} result
   * @param {import("./sources.js").Source[]} sources of its stems
   * @param {AbortSignal} signal closes the player
   */
  constructor(result, sources, signal) {
    this.#sources = sources;
    this.#leadLane = Math.max(0, result.stems.findIndex(({ name }) => name !== "accompaniment"));
    this.#rate = sources[0].rate;
    const ends = result.stems.map(({ start_seconds = 0, seconds = 0 }) => start_seconds + seconds);
    this.#length = Math.max(result.input.frames / result.input.rate, ...ends);
    this.#mixName = `${result.input.files[0].replace(/\.\w+$/, "")} - mix.wav`;
    this.#span = { start: 0, length: this.#length };
    this.#signal = signal;
    this.#spectrum = new Spectrum(this.#rate);
    this.#transport = new Transport(this.#rate, Math.round(this.#length * this.#rate));
    this.#transport.onchange = () => this.#showPosition();
    this.#transport.onerror = (error) => this.#report(error);
    this.#mixer = new Mixer(this.#transport, result, sources);
    this.#lanes = result.stems.map((stem, index) =>
      new Lane(result, index, {
        onMix: () => this.#hear(this.#hearsOriginal && Boolean(stem.microphone)),
        paint: (area) => this.#paintLane(index, area),
        signal,
      })
    );
    find(".lanes", HTMLElement, this.element).append(...this.#lanes.map((lane) => lane.element));
    this.#rulerSurface = new Surface(
      find("canvas", HTMLCanvasElement, this.#ruler),
      (pen, width, height) => this.#paintRuler({ pen, width, height }),
      signal,
    );
    find(".length", HTMLElement, this.element).textContent = `/ ${clockTime(this.#length, 1)}`;
    this.#ruler.ariaValueMax = String(this.#length);
    this.#show(Boolean(result.melody));
    this.#hear(false);
    this.#setSpan(0, this.#length);
    this.#listen();
    signal.addEventListener("abort", () => {
      this.#analysis.abort();
      this.#transport.close();
    });
  }

  /** @param {File[]} files that were uploaded */
  async addOriginals(files) {
    await this.#mixer.addOriginals(files, this.#rate, this.#signal);
    if (!this.#signal.aborted) this.#hear(this.#hearsOriginal);
  }

  /** @param {import("./api.js").Pitch[]} melody */
  addMelody(melody) {
    this.#melody = melody;
    this.#repaint();
  }

  /** @param {import("./api.js").Turn[]} turns */
  addTurns(turns) {
    for (const lane of this.#lanes) lane.showTurns(turns);
    this.#repaint();
  }

  /** @param {string[]} urls of the stems */
  link(urls) {
    this.#lanes.forEach((lane, index) => lane.download.href = urls[index]);
  }

  /** @param {string} name */
  #button(name) {
    return find(`.${name}`, HTMLButtonElement, this.element);
  }

  /** @param {unknown} error */
  #report(error) {
    if (isAbort(error)) return;
    say(this.#notice, `The audio could not be loaded. ${messageOf(error)}`);
  }

  #listen() {
    this.#button("play").onclick = () => this.#togglePlay();
    this.#button("hear-stems").onclick = () => this.#hear(false);
    this.#button("hear-original").onclick = () => this.#hear(true);
    this.#button("show-waveform").onclick = () => this.#show(false);
    this.#button("show-spectrogram").onclick = () => this.#show(true);
    this.#button("zoom-in").onclick = () => this.#zoom(1 / ZOOM_FACTOR);
    this.#button("zoom-out").onclick = () => this.#zoom(ZOOM_FACTOR);
    this.#button("save-mix").onclick = () => this.#saveMix();
    for (const timeline of this.element.querySelectorAll("div.timeline")) {
      if (timeline instanceof HTMLElement) this.#seekByPointer(timeline);
    }
    // After a click, Space should play rather than press the same button again.
    this.element.onclick = (event) => event.detail && this.#ruler.focus({ preventScroll: true });
    document.addEventListener("keydown", (event) => this.#onKey(event), { signal: this.#signal });
  }

  /** @param {HTMLElement} timeline */
  #seekByPointer(timeline) {
    /** @param {PointerEvent | null} event */
    const drag = (event) => {
      const { left, width } = timeline.getBoundingClientRect();
      const share = event && Math.max(0, Math.min(1, (event.clientX - left) / width));
      this.#dragged = share === null ? null : this.#span.start + share * this.#span.length;
      this.#showPosition();
    };
    timeline.onpointerdown = (event) => {
      if (event.button !== 0) return;
      timeline.setPointerCapture(event.pointerId);
      drag(event);
    };
    timeline.onpointermove = (event) => this.#dragged !== null && drag(event);
    timeline.onpointerup = () => this.#dragged !== null && this.#transport.seek(this.#dragged);
    timeline.onlostpointercapture = () => drag(null);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const target = event.target instanceof Element ? event.target : document.body;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog, select")) return;
    const step = Math.min(STEP_SECONDS, this.#span.length / 10) * (event.shiftKey ? 6 : 1);
    /** @param {number} seconds */
    const skip = (seconds) => () => this.#transport.seek(this.#transport.seconds + seconds);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "o": () => this.#hear(!this.#hearsOriginal),
      "+": () => this.#zoom(1 / ZOOM_FACTOR),
      "=": () => this.#zoom(1 / ZOOM_FACTOR),
      "-": () => this.#zoom(ZOOM_FACTOR),
      ...Object.fromEntries(this.#lanes.map((lane, i) => [i + 1, () => lane.toggleSolo()])),
      // Keys that the focused control has its own use for are left to it.
      ...!target.matches("button, [type=checkbox]") && { " ": () => this.#togglePlay() },
      ...!target.matches("input") && { arrowleft: skip(-step), arrowright: skip(step) },
      ...target === this.#ruler && { home: skip(-this.#length), end: skip(this.#length) },
    };
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  async #saveMix() {
    const button = this.#button("save-mix"), progress = find(".hint", HTMLElement, button);
    button.disabled = true;
    say(this.#notice);
    try {
      const frames = Math.round(this.#length * this.#rate);
      const mix = await mixDown(this.#mixer.heard, frames, (share) => {
        say(progress, `${Math.floor(100 * share)}%`);
      });
      const href = URL.createObjectURL(mix);
      element("a", { href, download: this.#mixName }).click();
      this.#signal.addEventListener("abort", () => URL.revokeObjectURL(href));
    } catch (error) {
      if (!isAbort(error)) say(this.#notice, `The mix was not saved. ${messageOf(error)}`);
    }
    say(progress);
    button.disabled = false;
  }

  #togglePlay() {
    if (this.#transport.playing) this.#transport.pause();
    else this.#transport.play();
    say(this.#notice);
  }

  /** @param {boolean} original */
  #hear(original) {
    const available = this.#mixer.hasOriginal;
    original = this.#hearsOriginal = original && available;
    const anySoloed = this.#lanes.some((lane) => lane.soloed);
    const settings = this.#lanes.map((lane) => lane.setting(anySoloed));
    this.#mixer.mix(settings, original);
    this.#lanes.forEach((lane, i) => {
      lane.element.classList.toggle(
        "silent",
        original || settings[i].bypassed || !settings[i].level,
      );
      lane.bypass.disabled = !this.#mixer.canBypass;
    });
    this.#button("hear-stems").ariaPressed = String(!original);
    Object.assign(this.#button("hear-original"), {
      ariaPressed: String(original),
      disabled: !available,
      title: available
        ? "Compare with the original (O)"
        : "The original is no longer on this page, or this browser cannot play it",
    });
  }

  /** @param {boolean} spectrogram */
  #show(spectrogram) {
    this.#showsSpectrogram = this.element.classList.toggle("spectrogram", spectrogram);
    this.#button("show-waveform").ariaPressed = String(!spectrogram);
    this.#button("show-spectrogram").ariaPressed = String(spectrogram);
    this.#repaint();
  }

  /** @param {number} factor */
  #zoom(factor) {
    const length = Math.min(
      this.#length,
      Math.max(SHORTEST_VIEW_SECONDS, this.#span.length * factor),
    );
    if (length !== this.#span.length) this.#setSpan(this.#transport.seconds - length / 2, length);
  }

  /**
   * @param {number} start
   * @param {number} length
   */
  #setSpan(start, length) {
    this.#span = { start: Math.max(0, Math.min(start, this.#length - length)), length };
    this.#button("zoom-in").disabled = length <= SHORTEST_VIEW_SECONDS;
    this.#button("zoom-out").disabled = length >= this.#length;
    this.#analysis.abort();
    const { signal } = this.#analysis = new AbortController();
    const view = { start: this.#span.start * this.#rate, frames: length * this.#rate };
    const fillings = this.#lanes.map((lane, index) => {
      lane.overview = new Overview(this.#sources[index], view, this.#spectrum);
      return lane.overview.fill(() => this.#repaint(), signal);
    });
    this.element.ariaBusy = "true";
    Promise.all(fillings).catch((error) => this.#report(error))
      .then(() => this.element.ariaBusy = signal.aborted ? this.element.ariaBusy : null);
    this.#repaint();
    this.#showPosition();
  }

  #showPosition() {
    const { playing } = this.#transport, { start, length } = this.#span;
    const seconds = this.#dragged ?? this.#transport.seconds, share = (seconds - start) / length;
    if (share < -1e-3 || share > 1.001) return this.#setSpan(seconds - length / 20, length);
    this.element.style.setProperty("--played", String(share));
    find(".now", HTMLElement, this.element).textContent = clockTime(seconds, 1);
    this.#ruler.ariaValueNow = seconds.toFixed(playing ? 0 : 2);
    this.#ruler.ariaValueText = clockTime(seconds);
    const label = playing ? "Pause" : "Play";
    if (this.#button("play").ariaLabel !== label) {
      this.#button("play").ariaLabel = label;
      find(".play use", SVGElement, this.element).setAttribute("href", `#i-${label.toLowerCase()}`);
    }
    cancelAnimationFrame(this.#animation);
    if (playing) this.#animation = requestAnimationFrame(() => this.#showPosition());
  }

  #repaint() {
    this.#rulerSurface.repaint();
    for (const lane of this.#lanes) lane.surface.repaint();
  }

  /** @param {import("./paint.js").Area} area */
  #paintRuler(area) {
    paintRuler(area, this.#span, this.#rulerSurface.colour("muted"));
  }

  /**
   * All lanes share one scale, so that a faint stem looks faint.
   * @param {number} index
   * @param {import("./paint.js").Area} area
   */
  #paintLane(index, area) {
    const { overview, surface, turns } = this.#lanes[index];
    /** @param {"peak" | "peakPower"} measure */
    const most = (measure) => Math.max(...this.#lanes.map((lane) => lane.overview?.[measure] ?? 0));
    if (!overview) return;
    if (this.#showsSpectrogram) paintSpectrogram(area, overview, most("peakPower"), this.#spectrum);
    else paintWaveform(area, overview, most("peak"), surface.colour("colour"));
    paintTurns(area, turns, this.#span, surface.colour("colour"));
    if (this.#showsSpectrogram && index === this.#leadLane) {
      paintMelody(area, this.#melody, this.#span, this.#spectrum);
    }
  }
}
