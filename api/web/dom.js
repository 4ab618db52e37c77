// Helpers for the DOM. Text is only ever set as text, never as HTML.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [root]
 * @returns {T}
 */
export function find(selector, type, root = document) {
  const found = root.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The page lacks ${selector}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => find(`#${id}`, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {NoInfer<Partial<HTMLElementTagNameMap[Tag]>>} properties
 * @param {...(Node | string)} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} id of a <template> with one element */
export function fromTemplate(id) {
  const copy = document.importNode(find(`#${id}`, HTMLTemplateElement).content, true);
  return /** @type {HTMLElement} */ (copy.firstElementChild);
}

/**
 * Shows a message, or hides the element if there is none.
 * @param {HTMLElement} target
 * @param {string} [message]
 */
export function say(target, message = "") {
  target.textContent = message;
  target.hidden = !message;
}

/** A canvas that is repainted, at most once a frame, when asked, resized or re-themed. */
export class Surface {
  #canvas;
  #paint;
  #pending = false;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {(pen: CanvasRenderingContext2D, width: number, height: number) => void} paint
   * @param {AbortSignal} [signal] ends the watching
   */
  constructor(canvas, paint, signal) {
    this.#canvas = canvas;
    this.#paint = paint;
    const observer = new ResizeObserver(() => this.repaint());
    observer.observe(canvas);
    signal?.addEventListener("abort", () => observer.disconnect());
    matchMedia("(prefers-color-scheme: dark)")
      .addEventListener("change", () => this.repaint(), { signal });
  }

  /** @param {string} name of a CSS variable */
  colour(name) {
    return getComputedStyle(this.#canvas).getPropertyValue(`--${name}`);
  }

  repaint() {
    if (this.#pending) return;
    this.#pending = true;
    requestAnimationFrame(() => {
      this.#pending = false;
      const { clientWidth, clientHeight } = this.#canvas;
      const pen = this.#canvas.getContext("2d");
      if (!pen || !clientWidth) return;
      this.#canvas.width = clientWidth * devicePixelRatio;
      this.#canvas.height = clientHeight * devicePixelRatio;
      pen.scale(devicePixelRatio, devicePixelRatio);
      pen.font = `11px ${getComputedStyle(this.#canvas).fontFamily}`;
      this.#paint(pen, clientWidth, clientHeight);
    });
  }
}

/**
 * Opens a dialog, and resolves to the value of the button that closed it ("" for Escape).
 * @param {string} id
 * @returns {Promise<string>}
 */
export function ask(id) {
  const dialog = find(`#${id}`, HTMLDialogElement);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.onclose = () => resolve(dialog.returnValue));
}
