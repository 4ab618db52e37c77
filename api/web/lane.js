// One stem's row in the player: its controls and its picture.
import { find, fromTemplate, say, Surface } from "./dom.js";
import { outcomeOf, titleOf } from "./names.js";
import { clockTime } from "./words.js";

const COLOURS = 8;

/** @param {Element} button */
const isPressed = (button) => button.ariaPressed === "true";

export class Lane {
  element = fromTemplate("lane-template");
  /** @type {import("./overview.js").Overview | null} */
  overview = null;
  /** @type {import("./api.js").Turn[]} */
  turns = [];
  bypass = find(".bypass", HTMLButtonElement, this.element);
  #solo = find(".solo", HTMLButtonElement, this.element);
  #mute = find(".mute", HTMLButtonElement, this.element);
  #gain = find(".gain", HTMLInputElement, this.element);
  download = find(".download", HTMLAnchorElement, this.element);

  /**
   * @param {import("./api.js").Result} result
   * @param {number} index
   * @param {object} hooks
   * @param {() => void} hooks.onMix
   * @param {(area: import("./paint.js").Area) => void} hooks.paint
   * @param {AbortSignal} hooks.signal
   */
  constructor(result, index, { onMix, paint, signal }) {
    const stem = result.stems[index], title = titleOf(stem, result);
    this.name = stem.name;
    const colour = stem.name === "residual" ? "rest" : index % COLOURS;
    this.element.style.setProperty("--colour", `var(--stem-${colour})`);
    this.element.ariaLabel = title;
    const heading = find("h3", HTMLElement, this.element);
    heading.textContent = heading.title = title;
    const outcome = find(".outcome", HTMLElement, this.element);
    say(outcome, outcome.title = outcomeOf(stem, result));
    const removed = find(".removed", HTMLMeterElement, this.element);
    removed.value = stem.bleed_removed_db ?? 0;
    removed.hidden = !removed.value;
    this.bypass.hidden = !stem.microphone;

    const canvas = find("canvas", HTMLCanvasElement, this.element);
    canvas.ariaLabel = `Picture of ${title}`;
    this.surface = new Surface(
      canvas,
      (pen, width, height) => paint({ pen, width, height }),
      signal,
    );

    const controls = {
      Solo: this.#solo,
      Mute: this.#mute,
      Bypass: this.bypass,
      Download: this.download,
      Gain: this.#gain,
    };
    for (const [action, control] of Object.entries(controls)) {
      control.ariaLabel = control.title = `${action} ${title}`;
    }
    for (const button of [this.#solo, this.#mute, this.bypass]) {
      button.onclick = () => {
        button.ariaPressed = String(!isPressed(button));
        onMix();
      };
    }
    this.#gain.oninput = () => {
      this.#showGain();
      onMix();
    };
    this.#gain.ondblclick = () => {
      this.#gain.value = "0";
      this.#gain.dispatchEvent(new Event("input"));
    };
    this.#showGain();
  }

  get soloed() {
    return isPressed(this.#solo);
  }

  /** @param {import("./api.js").Turn[]} turns of all talkers */
  showTurns(turns) {
    this.turns = turns.filter(({ speaker }) => speaker === this.name);
    const seconds = this.turns.reduce((sum, { start, end }) => sum + end - start, 0);
    say(
      find(".talk", HTMLElement, this.element),
      seconds ? `Speaks for ${clockTime(seconds)}` : "",
    );
  }

  toggleSolo() {
    this.#solo.click();
  }

  /**
   * Its part in the mix.
   * @param {boolean} anySoloed
   */
  setting(anySoloed) {
    const heard = anySoloed ? this.soloed : !isPressed(this.#mute);
    const level = heard ? 10 ** (this.#gain.valueAsNumber / 20) : 0;
    return { level, bypassed: isPressed(this.bypass) };
  }

  #showGain() {
    const decibels = this.#gain.valueAsNumber;
    const text = `${decibels > 0 ? "+" : ""}${decibels.toFixed(1)} dB`.replace("-", "−");
    find(".decibels", HTMLElement, this.element).textContent = this.#gain.ariaValueText = text;
  }
}
