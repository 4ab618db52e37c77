// The fields for a job's options, built from the server's own table.
import { byId, element } from "./dom.js";

/** @typedef {import("./api.js").Option} Option */

/** @type {Map<string, {option: Option, field: HTMLElement, control: HTMLInputElement | HTMLSelectElement}>} */
const fields = new Map();
/** @type {import("./api.js").Method[]} */
let methods = [];

/**
 * An empty value stands for the default.
 * @param {Option} option
 * @returns {HTMLInputElement | HTMLSelectElement}
 */
function controlFor(option) {
  const fallback = String(option.default ?? "automatic");
  const choices = option.type === "boolean" ? ["true", "false"] : option.enum;
  if (choices) {
    const others = choices.filter((choice) => choice !== fallback);
    const items = others.map((choice) => element("option", {}, choice));
    return element("select", {}, element("option", { value: "" }, fallback), ...items);
  }
  if (option.type !== "integer" && option.type !== "number") {
    return element("input", { type: "text", placeholder: fallback, spellcheck: false });
  }
  return element("input", {
    type: "number",
    placeholder: fallback,
    min: String(option.minimum ?? option.exclusiveMinimum),
    max: String(option.maximum),
    step: option.type === "integer" ? "1" : "any",
  });
}

/** Hides the options that the chosen method does not take. */
function showApplicable() {
  const method = fields.get("method")?.control.value || "auto";
  for (const { option, field, control } of fields.values()) {
    field.hidden = control.disabled = !option.methods.includes(method);
  }
  byId("method-summary").textContent = methods.find(({ name }) => name === method)?.summary ?? "";
}

/**
 * @param {import("./api.js").Catalogue} catalogue
 * @param {() => void} onEdit
 */
export function buildOptions(catalogue, onEdit) {
  methods = catalogue.methods;
  for (const option of catalogue.options) {
    const id = `option-${option.name}`;
    const control = controlFor(option);
    control.id = id;
    control.setAttribute("aria-describedby", `${id}-help`);
    control.oninput = control.onchange = () => {
      showApplicable();
      onEdit();
    };
    const label = element("label", { htmlFor: id }, option.name);
    const help = element("span", { id: `${id}-help`, className: "hint" }, option.description);
    const field = element("div", {}, label, control, help);
    byId(option.name === "format" ? "format-field" : "options").append(field);
    fields.set(option.name, { option, field, control });
  }
  const models = catalogue.models.map(({ name }) => element("option", { value: name }));
  byId("options").append(element("datalist", { id: "models" }, ...models));
  fields.get("model")?.control.setAttribute("list", "models");
  showApplicable();
}

/** @param {Record<string, string>} values */
export function setOptions(values) {
  for (const [name, value] of Object.entries(values)) {
    const control = fields.get(name)?.control;
    if (control) control.value = value;
  }
  showApplicable();
}

/** Those that are filled in and apply. */
export function getOptions() {
  const filled = [...fields].filter(([, { control }]) => !control.disabled && control.value.trim());
  return Object.fromEntries(filled.map(([name, { control }]) => [name, control.value.trim()]));
}
