// A client for the HTTP API, which openapi.yaml describes. No other module talks to the server.

/**
 * @typedef {{block: number, phase: number, iteration: number, cost: number, stage?: string}} Cost
 * @typedef {{speaker: string, start: number, end: number}} Turn
 * @typedef {{seconds: number, hz: number}} Pitch
 * @typedef {{microphone?: number, input?: string, seconds?: number, start_seconds?: number, bleed_removed_db?: number}} Track
 * @typedef {{name: string, alias?: string, url: string, bytes: number} & Track} Stem
 *
 * @typedef {object} Result
 * @property {string} method
 * @property {string | null} reason why `auto` chose the method
 * @property {{files: string[], rate: number, channels: number, frames: number, seconds: number}} input
 * @property {Record<string, string | number | boolean>} options
 * @property {{content: string, roles?: string[]}} [scene]
 * @property {{name: string, commercial_use: boolean}[]} [models]
 * @property {Stem[]} stems
 * @property {{url: string, rttm_url: string}} [turns]
 * @property {{url: string, csv_url: string}} [melody]
 * @property {number} gain
 * @property {{code: string, message: string}[]} warnings
 * @property {Cost[]} costs
 *
 * @typedef {object} Progress
 * @property {string} stage
 * @property {number} fraction
 * @property {number | null} eta_seconds
 * @property {number | null} queue_position
 *
 * @typedef {object} Job
 * @property {string} id
 * @property {"queued" | "running" | "succeeded" | "failed" | "cancelled"} status
 * @property {number} attempt
 * @property {Progress} progress
 * @property {string[]} files
 * @property {Record<string, string | number | boolean>} options
 * @property {string} created_at
 * @property {string | null} started_at
 * @property {string | null} finished_at
 * @property {string | null} expires_at
 * @property {{events: string, archive: string}} links signed, where the server has keys
 * @property {{code: string, detail: string} | null} error
 * @property {Result | null} result
 *
 * @typedef {object} Option
 * @property {string} name
 * @property {"integer" | "number" | "boolean" | "string"} type
 * @property {string} description
 * @property {string | number | boolean | null} default
 * @property {string[]} methods
 * @property {string[]} [enum]
 * @property {number} [minimum]
 * @property {number} [exclusiveMinimum]
 * @property {number} [maximum]
 *
 * @typedef {{name: string, summary: string}} Method
 * @typedef {{name: string, architecture: string, stems: string[], terms: string | null, shipped: boolean}} Model
 * @typedef {{upload_bytes: number}} Limits
 * @typedef {{methods: Method[], options: Option[], limits: Limits, models: Model[]}} Catalogue
 * @typedef {{files: File[], melody?: File, options: Record<string, string>}} Submission
 */

const KEY_ITEM = "stemd-api-key";
const UNREACHABLE = "The server cannot be reached. Check the connection, and that it is running.";
const RETRY_MILLISECONDS = 2000;

/** @type {(rejected: boolean) => Promise<boolean>} */
let askForKey = () => Promise.resolve(false);

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} body a problem document, unless a proxy answered
   */
  constructor(status, body) {
    let detail = `the server answered with status ${status}`;
    try {
      detail = JSON.parse(body).detail ?? detail;
    } catch { /* not JSON */ }
    super(detail);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;

/** @param {string} key */
export const setKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

/** @param {typeof askForKey} ask resolves to true once it has set another key to try */
export function onUnauthorized(ask) {
  askForKey = ask;
}

/** @returns {Record<string, string>} */
const credentials = () =>
  hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY_ITEM)}` } : {};

/**
 * Relative to the page, so that it works below a proxy's path prefix, and at any of its addresses.
 * @param {string} path or a job's URL that begins with the server's public one
 */
export const urlOf = (path) =>
  new URL(`.${path.replace(/^https?:.*(?=\/v1\/jobs\/)/i, "")}`, document.baseURI).href;

/**
 * @param {string} path
 * @param {RequestInit & {headers?: Record<string, string>}} [init]
 * @returns {Promise<Response>}
 */
export async function request(path, init = {}) {
  const headers = { ...credentials(), ...init.headers };
  const response = await fetch(urlOf(path), { ...init, headers, cache: "no-store" })
    .catch((error) => Promise.reject(init.signal?.aborted ? error : new Error(UNREACHABLE)));
  if (response.ok) return response;
  const error = new ApiError(response.status, await response.text());
  if (error.status === 401 && await askForKey(hasKey())) return request(path, init);
  throw error;
}

/** @type {(...parameters: Parameters<typeof request>) => ReturnType<Response["json"]>} */
const json = async (path, init) => (await request(path, init)).json();

/** @param {string} id */
const jobPath = (id) => `/v1/jobs/${encodeURIComponent(id)}`;

/** @returns {Promise<Catalogue>} */
export const getCatalogue = async () => ({
  ...await json("/v1/methods"),
  ...await json("/v1/models"),
});

/** @type {(limit: number) => Promise<Job[]>} */
export const listJobs = async (limit) => (await json(`/v1/jobs?limit=${limit}`)).jobs;

/** @type {(id: string, signal?: AbortSignal) => Promise<Job>} */
export const getJob = (id, signal) => json(jobPath(id), { signal });

/** @type {(id: string) => Promise<Job>} */
export const cancelJob = (id) => json(`${jobPath(id)}/cancel`, { method: "POST" });

/** @param {string} id */
export const deleteJob = (id) => request(jobPath(id), { method: "DELETE" });

/** @type {(result: Result, signal: AbortSignal) => Promise<Pitch[]>} */
export const getMelody = async ({ melody }, signal) =>
  melody ? (await json(melody.url, { signal })).melody : [];

/** @type {(result: Result, signal: AbortSignal) => Promise<Turn[]>} */
export const getTurns = async ({ turns }, signal) =>
  turns ? (await json(turns.url, { signal })).turns : [];

/** @param {Job} job */
export const hasEnded = (job) => job.status !== "queued" && job.status !== "running";

/**
 * @param {Stem} stem
 * @param {AbortSignal} signal
 * @returns {import("./sources.js").Bytes}
 */
export function stemBytes(stem, signal) {
  return {
    size: stem.bytes,
    async read(start, end) {
      const headers = { Range: `bytes=${start}-${end - 1}` };
      return (await request(stem.url, { headers, signal })).arrayBuffer();
    },
  };
}

/**
 * Uses XMLHttpRequest, because fetch does not report an upload's progress.
 * @param {Submission} submission
 * @param {AbortSignal} signal
 * @param {(sent: number, total: number) => void} onProgress
 * @returns {Promise<Job>}
 */
export async function submit(submission, signal, onProgress) {
  signal.throwIfAborted();
  const body = new FormData(), upload = new XMLHttpRequest();
  for (const [name, value] of Object.entries(submission.options)) body.append(name, value);
  if (submission.melody) body.append("melody", submission.melody);
  for (const file of submission.files) body.append("file", file);
  upload.open("POST", urlOf("/v1/jobs"));
  for (const [name, value] of Object.entries(credentials())) upload.setRequestHeader(name, value);
  upload.upload.onprogress = (event) => onProgress(event.loaded, event.total);
  signal.addEventListener("abort", () => upload.abort());
  await new Promise((resolve) => {
    upload.onloadend = resolve;
    upload.send(body);
  });
  signal.throwIfAborted();
  if (upload.status === 202) return JSON.parse(upload.responseText);
  if (upload.status === 401 && await askForKey(hasKey())) {
    return submit(submission, signal, onProgress);
  }
  if (upload.status) throw new ApiError(upload.status, upload.responseText);
  throw new Error("The upload broke off. Check the connection, and that each file can be read.");
}

/**
 * Resolves to the job once it has ended. Outlasts restarts of the server.
 * @param {Job} job
 * @param {{onProgress: (job: Job) => void, onCost: (cost: Cost) => void, onLost: () => void}} hooks
 * @param {AbortSignal} signal
 */
export async function followJob(job, { onProgress, onCost, onLost }, signal) {
  while (!hasEnded(job)) {
    const events = new EventSource(urlOf(job.links.events));
    events.addEventListener("progress", ({ data }) => onProgress({ ...job, ...JSON.parse(data) }));
    events.addEventListener("cost", ({ data }) => onCost(JSON.parse(data)));
    /** @type {Job | null} */
    const ended = await new Promise((resolve) => {
      events.addEventListener("done", ({ data }) => resolve(JSON.parse(data)));
      events.onerror = () => resolve(null);
      signal.addEventListener("abort", () => resolve(null));
    });
    events.close();
    signal.throwIfAborted();
    // The URLs in that event expire with the stream's own.
    if (ended) return hasKey() ? getJob(job.id, signal).catch(() => ended) : ended;

    // EventSource would reconnect by itself, but not after an error, and not with a fresh signature.
    onLost();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    try {
      job = await getJob(job.id, signal);
    } catch (error) {
      if (signal.aborted || error instanceof ApiError && error.status < 429) throw error;
    }
  }
  return job;
}
