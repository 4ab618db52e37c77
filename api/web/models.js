// The list of the server's models, with their terms.
import { byId, element } from "./dom.js";
import { joined } from "./words.js";

/** @param {import("./api.js").Model[]} models */
export function showModels(models) {
  byId("model-names").textContent = models.map(({ name }) => name).join(", ");
  byId("model-list").replaceChildren(...models.flatMap(({ name, stems, terms, shipped }) => [
    element("dt", {}, name),
    element("dd", {}, joined(stems.join(", "), shipped ? "built in" : "installed")),
    element("dd", { className: "hint" }, terms ?? "No terms are stated."),
  ]));
  // A server that lacks `music` keeps to commercial terms, which Demucs' are not.
  byId("pull-hint").hidden = models.some(({ architecture }) => architecture === "htdemucs") ||
    !models.some(({ name }) => name === "music");
}
