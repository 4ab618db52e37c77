// The view of one job, from its place in the queue to its player.
import * as api from "./api.js";
import { addCosts, clearCosts } from "./costs.js";
import { curlCommand } from "./curl.js";
import { ask, byId, element, find } from "./dom.js";
import { Player } from "./player.js";
import { atRate, delayed, openStem } from "./sources.js";
import { stageWords } from "./stages.js";
import { capitalised, clockTime, count, isAbort, joined, messageOf, timeLeft } from "./words.js";

const LINK_REFRESH_MILLISECONDS = 10 * 60 * 1000; // signed URLs expire

/**
 * @param {"error" | "warning" | "note"} kind
 * @param {string} lead
 * @param {string} text
 */
function addNotice(kind, lead, text) {
  const role = kind === "error" ? "alert" : null;
  const notice = element(
    "p",
    { className: `notice ${kind}`, role },
    element("strong", {}, lead),
    ` ${text}`,
  );
  byId("job-notices").append(notice);
}

/** @param {api.Job} job */
function describe({ result, started_at, finished_at, expires_at }) {
  if (!result) return "";
  const { rate, channels, seconds } = result.input;
  const took = (Date.parse(finished_at ?? "") - Date.parse(started_at ?? "")) / 1000;
  const until = expires_at &&
    new Date(expires_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return joined(
    clockTime(seconds, seconds < 10 ? 1 : 0),
    `${rate / 1000} kHz`,
    count(channels, "channel"),
    `separated by ${result.method} in ${
      took < 100 ? `${took.toFixed(1)}\u00a0s` : clockTime(took)
    }`,
    until && `kept until ${until}`,
  );
}

/** @param {api.Job} job */
function showProgress({ status, progress }) {
  const { stage, fraction, eta_seconds, queue_position } = progress;
  const queued = status === "queued";
  byId("job-progress").hidden = false;
  byId("job-stage").textContent = queued ? "Waiting for a free worker" : "Separating";
  byId("job-detail").textContent = queued
    ? joined(queue_position !== null && `number ${queue_position} in the queue`)
    : joined(
      `${Math.floor(100 * fraction)}%`,
      stageWords(stage),
      eta_seconds !== null && timeLeft(eta_seconds),
    );
  find("#job-bar", HTMLProgressElement).value = fraction;
}

/**
 * @param {api.Job} job
 * @param {api.Submission} [submission]
 */
function showCommand(job, submission) {
  const [output, copy] = [byId("curl"), byId("copy")];
  output.textContent = curlCommand({
    url: api.urlOf("/v1/separate"),
    files: job.files,
    melody: submission?.melody?.name,
    options: job.options,
    needsKey: api.hasKey(),
  });
  copy.textContent = "Copy";
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(output.textContent);
      copy.textContent = "Copied";
    } catch { // The clipboard is open only to pages on HTTPS or localhost.
      getSelection()?.selectAllChildren(output);
      copy.textContent = "Selected: press Ctrl+C";
    }
  };
}

/**
 * @param {api.Job} job
 * @param {api.Result} result
 * @param {File[]} inputs
 * @param {AbortSignal} signal
 */
async function showResult(job, result, inputs, signal) {
  for (const { message } of result.warnings) addNotice("warning", "Warning:", message);
  const restricted = result.models?.filter(({ commercial_use }) => !commercial_use) ?? [];
  byId("job-reason").textContent = [
    capitalised(result.reason ?? ""),
    ...restricted.map(({ name }) => `The model ${name} is not marked for commercial use.`),
  ].join(" ").trim();
  clearCosts();
  addCosts(result.costs);
  const opening = result.stems.map((stem) =>
    openStem(api.stemBytes(stem, signal), stem.seconds ?? result.input.seconds)
  );
  const sources = await Promise.all(opening);
  signal.throwIfAborted();
  const rate = Math.max(...sources.map((source) => source.rate));
  const aligned = sources.map((source, i) =>
    delayed(atRate(source, rate), result.stems[i].start_seconds ?? 0)
  );
  const player = new Player(result, aligned, signal);
  byId("player-slot").append(player.element);
  player.addOriginals(inputs);

  /** @param {api.Job} fresh */
  function link(fresh) {
    player.link(fresh.result?.stems.map((stem) => api.urlOf(stem.url)) ?? []);
    const paths = {
      archive: fresh.links.archive,
      "melody-file": fresh.result?.melody?.csv_url,
      "turns-file": fresh.result?.turns?.rttm_url,
    };
    for (const [id, path] of Object.entries(paths)) {
      if (path) Object.assign(byId(id), { href: api.urlOf(path), hidden: false });
    }
  }
  link(job);
  const relink = () => api.hasKey() && api.getJob(job.id, signal).then(link, () => {});
  const timer = setInterval(relink, LINK_REFRESH_MILLISECONDS);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("focus", relink, { signal });
  player.addTurns(await api.getTurns(result, signal));
  player.addMelody(await api.getMelody(result, signal));
}

/**
 * @param {api.Job} job
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 */
function awaitEnd(job, onChange, signal) {
  let { attempt, status } = job;
  if (!api.hasEnded(job)) showProgress(job);
  return api.followJob(job, {
    onProgress(news) {
      if (news.attempt !== attempt) clearCosts(); // it starts over
      if (news.status !== status) onChange();
      ({ attempt, status } = news);
      showProgress(news);
    },
    onCost: (cost) => addCosts([cost]),
    onLost: () => byId("job-detail").textContent = "The connection was lost; trying again…",
  }, signal);
}

/** @param {string} id */
function wireButtons(id) {
  /** @param {unknown} error */
  const report = (error) => addNotice("error", "That did not work:", messageOf(error));
  byId("cancel-job").onclick = () => api.cancelJob(id).catch(report);
  byId("delete").onclick = async () => {
    if (await ask("delete-dialog")) api.deleteJob(id).then(() => location.replace("#"), report);
  };
}

function clear() {
  clearCosts();
  for (
    const id of ["job-title", "job-facts", "job-reason", "job-notices", "player-slot", "job-status"]
  ) {
    byId(id).replaceChildren();
  }
  for (const id of ["job-progress", "archive", "melody-file", "turns-file", "delete", "command"]) {
    byId(id).hidden = true;
  }
}

/**
 * @param {string} id
 * @param {api.Submission | undefined} submission if it was made from this page
 * @param {() => void} onChange called when the job's status changes
 * @param {AbortSignal} signal
 */
export async function showJob(id, submission, onChange, signal) {
  clear();
  wireButtons(id);
  try {
    let job = await api.getJob(id, signal);
    byId("job-title").textContent = job.files.join(", ");
    byId("job-title").focus();
    document.title = `${job.files[0]} · stemd`;
    byId("delete").hidden = byId("command").hidden = false;
    showCommand(job, submission);

    job = await awaitEnd(job, onChange, signal);
    onChange();
    byId("job-progress").hidden = true;
    byId("job-facts").textContent = describe(job);
    if (job.result) {
      byId("job-status").textContent = "The stems are ready.";
      await showResult(job, job.result, submission?.files ?? [], signal);
    } else if (job.status === "cancelled") {
      addNotice("note", "Cancelled.", "This job was stopped before it made any stems.");
    } else {
      addNotice("error", "The separation failed:", job.error?.detail ?? "");
    }
  } catch (error) {
    if (isAbort(error)) return;
    byId("job-progress").hidden = true;
    const isGone = error instanceof api.ApiError && error.status === 404;
    if (isGone) addNotice("error", "This job is gone.", "It has expired or was deleted.");
    else addNotice("error", "The job cannot be shown:", messageOf(error));
  }
}
