// One stem's row in the player: its controls and its picture.
import { find, fromTemplate, say, Surface } from "./dom.js";

const COLOURS = 8;

/** @param {Element} button */
const isPressed = (button) => button.ariaPressed === "true";

export class Lane {
  element = fromTemplate("lane-template");
  /** @type {import("./overview.js").Overview | null} */
  overview = null;
  #solo = find(".solo", HTMLButtonElement, this.element);
  #mute = find(".mute", HTMLButtonElement, this.element);
  #gain = find(".gain", HTMLInputElement, this.element);
  download = find(".download", HTMLAnchorElement, this.element);

  /**
   * @param {import("./api.js").Stem} stem
   * @param {number} index
   * @param {object} hooks
   * @param {() => void} hooks.onMix
   * @param {(area: import("./paint.js").Area) => void} hooks.paint
   * @param {AbortSignal} hooks.signal
   */
  constructor(stem, index, { onMix, paint, signal }) {
    const colour = stem.name === "residual" ? "rest" : index % COLOURS;
    this.element.style.setProperty("--colour", `var(--stem-${colour})`);
    this.element.ariaLabel = stem.name;
    const heading = find("h3", HTMLElement, this.element);
    heading.textContent = heading.title = stem.name;
    const origin = find(".label .hint", HTMLElement, this.element);
    say(origin, origin.title = stem.input ?? stem.alias ?? "");

    const canvas = find("canvas", HTMLCanvasElement, this.element);
    canvas.ariaLabel = `Picture of ${stem.name}`;
    this.surface = new Surface(
      canvas,
      (pen, width, height) => paint({ pen, width, height }),
      signal,
    );

    const controls = {
      Solo: this.#solo,
      Mute: this.#mute,
      Download: this.download,
      Gain: this.#gain,
    };
    for (const [action, control] of Object.entries(controls)) {
      control.ariaLabel = control.title = `${action} ${stem.name}`;
    }
    for (const button of [this.#solo, this.#mute]) {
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

  toggleSolo() {
    this.#solo.click();
  }

  /**
   * Its gain in the mix.
   * @param {boolean} anySoloed
   */
  level(anySoloed) {
    const heard = anySoloed ? this.soloed : !isPressed(this.#mute);
    return heard ? 10 ** (this.#gain.valueAsNumber / 20) : 0;
  }

  #showGain() {
    const decibels = this.#gain.valueAsNumber;
    const text = `${decibels > 0 ? "+" : ""}${decibels.toFixed(1)} dB`.replace("-", "−");
    find(".decibels", HTMLElement, this.element).textContent = this.#gain.ariaValueText = text;
  }
}
