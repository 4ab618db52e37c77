// The cost curve of one block at a time, with its phases as bands named after their stages.
import { byId, element, find, Surface } from "./dom.js";
import { stageWords } from "./stages.js";
import { capitalised } from "./words.js";

/** @typedef {import("./api.js").Cost} Cost */

const MARGIN = { top: 22, bottom: 8, side: 6 };

const blockChoice = find("#block", HTMLSelectElement);
const perPhase = find("#per-phase", HTMLInputElement);
const chart = find("#cost-chart", HTMLCanvasElement);
const surface = new Surface(chart, paint);

/** @type {Map<number, Map<number, Cost[]>>} by block, then by phase */
const blocks = new Map();

blockChoice.onchange = perPhase.onchange = refresh;
chart.onpointerleave = refresh;
chart.addEventListener("pointermove", ({ offsetX }) => {
  const all = shownPhases().flat(),
    near = all[Math.floor(offsetX / chart.clientWidth * all.length)];
  if (near) byId("cost-value").textContent = describe(near);
});

function shownPhases() {
  return [...blocks.get(Number(blockChoice.value))?.values() ?? []];
}

/** @param {Cost[]} costs */
function rangeOf(costs) {
  return costs.reduce(
    ({ low, high }, { cost }) => ({ low: Math.min(low, cost), high: Math.max(high, cost) }),
    { low: Infinity, high: -Infinity },
  );
}

/** @param {Cost} entry */
function describe({ phase, iteration, cost, stage }) {
  const figure = cost.toLocaleString("en", { maximumSignificantDigits: 8 }).replace("-", "−");
  return `${stage ?? `phase ${phase}`}, iteration ${iteration + 1}: misfit ${figure}`;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {number} width
 * @param {number} height
 */
function paint(pen, width, height) {
  const phases = shownPhases(), all = phases.flat(), shared = rangeOf(all);
  const pitch = width / all.length, depth = height - MARGIN.top - MARGIN.bottom;
  let left = 0;
  phases.forEach((costs, index) => {
    const { low, high } = perPhase.checked ? rangeOf(costs) : shared, band = costs.length * pitch;
    pen.globalAlpha = index % 2 ? 0.35 : 1;
    pen.fillStyle = surface.colour("sunken");
    pen.fillRect(left, 0, band, height);
    pen.globalAlpha = 1;
    pen.fillStyle = surface.colour("line");
    if (index) pen.fillRect(Math.round(left), 0, 1, height);
    pen.fillStyle = surface.colour("muted");
    const { stage = `phase ${costs[0].phase}` } = costs[0], words = capitalised(stageWords(stage));
    const label = [`${words} (${stage})`, words, stage]
      .find((text) => pen.measureText(text).width < band - MARGIN.side);
    pen.fillText(label ?? "", left + MARGIN.side, 14);

    pen.beginPath();
    costs.forEach(({ cost }, i) => {
      const y = MARGIN.top + depth * (high > low ? (high - cost) / (high - low) : 0.5);
      if (i === 0) pen.moveTo(left + pitch / 2 - 0.1, y);
      pen.lineTo(left + (i + 0.5) * pitch, y);
    });
    pen.lineWidth = costs.length > 1 ? 2 : 5;
    pen.lineJoin = pen.lineCap = "round";
    pen.strokeStyle = surface.colour("accent");
    pen.stroke();
    left += band;
  });
}

function refresh() {
  const phases = shownPhases(), last = phases.at(-1);
  byId("costs").hidden = !last;
  byId("block-field").hidden = blocks.size < 2;
  if (!last) return;
  byId("cost-value").textContent = describe(last[last.length - 1]);
  surface.repaint();
}

export function clearCosts() {
  blocks.clear();
  blockChoice.replaceChildren();
  refresh();
}

/** @param {Cost[]} costs in order; any that were added before are ignored */
export function addCosts(costs) {
  for (const entry of costs) {
    if (!blocks.has(entry.block)) {
      const following = blockChoice.selectedIndex === blockChoice.length - 1;
      const option = { value: String(entry.block), selected: following };
      blockChoice.append(element("option", option, String(entry.block + 1)));
      blocks.set(entry.block, new Map());
    }
    const phases = blocks.get(entry.block), known = phases?.get(entry.phase) ?? [];
    if (entry.iteration > (known.at(-1)?.iteration ?? -1)) known.push(entry);
    phases?.set(entry.phase, known);
  }
  refresh();
}
