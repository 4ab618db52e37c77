// What the user would call each stem, and what there is to say about it.
import { capitalised, joined } from "./words.js";

/** @typedef {import("./api.js").Stem} Stem */
/** @typedef {import("./api.js").Result} Result */

/** @type {Record<string, string>} tracks with these roles come back as they were */
const UNCHANGED = {
  clean: "Had no bleed",
  mix: "Unchanged: no source of its own",
  unrelated: "Unchanged: shares no sound",
  dead: "Silent",
};

/**
 * @param {Stem} stem
 * @param {Result} result
 */
function plainTitle(stem, { input, scene, stems }) {
  const number = stem.name.match(/^source(\d+)$/)?.[1];
  if (stem.name === "residual") return stem.alias?.replace(/^no_/, "all but ") ?? "the rest";
  if (!number) return stem.name.replace(/^no_/, "all but ");
  if (stem.input && input.files.length > 1) {
    const isShared = stems.some((other) => other !== stem && other.input === stem.input);
    return stem.input.replace(/(?<=.)\.\w+$/, "") + (isShared ? ` ${number}` : "");
  }
  if (stem.microphone) return `channel ${stem.microphone}`;
  return `${scene?.content === "speech" ? "talker" : "source"} ${number}`;
}

/**
 * A file's name keeps its own case.
 * @param {Stem} stem
 * @param {Result} result
 */
export function titleOf(stem, result) {
  const title = plainTitle(stem, result);
  return stem.input?.startsWith(title) ? title : capitalised(title);
}

/**
 * What happened to a track; empty for other stems.
 * @param {Stem} stem
 * @param {Result} result
 */
export function outcomeOf({ name, input, microphone, bleed_removed_db: removed }, result) {
  if (!microphone) return "";
  const outcome = UNCHANGED[result.scene?.roles?.[microphone - 1] ?? ""] ??
    (removed ? `Bleed down ${removed.toFixed(0)} dB` : removed === 0 && "Unchanged");
  return joined(outcome, !/^source\d/.test(name) && input);
}
