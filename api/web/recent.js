// The list of recent jobs. It is the server's own list, so it survives a reload.
import * as api from "./api.js";
import { byId, element } from "./dom.js";
import { joined } from "./words.js";

const SHOWN = 15;
const POLL_MILLISECONDS = 3000;
const STATUS_WORDS = {
  queued: "Waiting",
  running: "Running",
  succeeded: "Done",
  failed: "Failed",
  cancelled: "Cancelled",
};

let timer = 0;
let latestRequest = 0;

/** @param {api.Job} job */
function itemFor({ id, files, status, created_at, result }) {
  const created = new Date(created_at),
    isToday = created.toDateString() === new Date().toDateString();
  const when = created.toLocaleString(
    [],
    isToday ? { timeStyle: "short" } : { dateStyle: "medium" },
  );
  const name = files.length > 1 ? `${files[0]} +${files.length - 1}` : files[0];
  return element(
    "li",
    {},
    element(
      "a",
      {
        href: `#${id}`,
        title: files.join(", "),
        ariaCurrent: location.hash === `#${id}` ? "page" : null,
      },
      element("span", { className: "name" }, name),
      element(
        "span",
        { className: `hint ${status}` },
        joined(STATUS_WORDS[status], result?.method, when),
      ),
    ),
  );
}

/** Goes on refreshing while any job is unfinished. */
export async function refreshRecent() {
  const ticket = ++latestRequest;
  clearTimeout(timer);
  const jobs = await api.listJobs(SHOWN).catch(() => null); // the main view reports an outage
  if (!jobs || ticket !== latestRequest) return;
  const list = byId("recent"), items = jobs.map(itemFor);
  if (
    items.length !== list.children.length ||
    items.some((item, i) => !item.isEqualNode(list.children[i]))
  ) {
    const focused = list.querySelector("a:focus")?.getAttribute("href");
    list.replaceChildren(...items);
    if (focused) [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
  }
  byId("no-jobs").hidden = jobs.length > 0;
  if (!jobs.every(api.hasEnded)) timer = setTimeout(refreshRecent, POLL_MILLISECONDS);
}
