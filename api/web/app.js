// Starts the page. The address holds the open job's id after the #; with none, the form shows.
import * as api from "./api.js";
import { ask, byId, find, say } from "./dom.js";
import { buildForm } from "./form.js";
import { showJob } from "./job.js";
import { showModels } from "./models.js";
import { refreshRecent } from "./recent.js";
import { messageOf } from "./words.js";

/** @type {Map<string, api.Submission>} by job id; the server does not give inputs back */
const submissions = new Map();
let view = new AbortController();
/** @type {Promise<boolean> | null} shared by all the requests that are waiting for a key */
let keyPrompt = null;

/** @param {boolean} rejected */
async function promptForKey(rejected) {
  const field = find("#key", HTMLInputElement);
  byId("key-error").hidden = !rejected;
  const entered = await ask("key-dialog") !== "";
  if (entered) api.setKey(field.value.trim());
  field.value = "";
  byId("change-key").hidden = false;
  keyPrompt = null;
  return entered;
}

function route() {
  const id = location.hash.slice(1);
  view.abort();
  view = new AbortController();
  document.title = "stemd";
  byId("form").hidden = id !== "";
  byId("job").hidden = id === "";
  scrollTo(0, 0);
  if (id) showJob(id, submissions.get(id), refreshRecent, view.signal);
  else find("#form h1", HTMLElement).focus();
  refreshRecent();
}

api.onUnauthorized((rejected) => keyPrompt ??= promptForKey(rejected));
byId("change-key").hidden = !api.hasKey();
byId("change-key").onclick = async () => await promptForKey(false) && location.reload();
try {
  const catalogue = await api.getCatalogue();
  showModels(catalogue.models);
  buildForm(catalogue, (job, submission) => {
    submissions.set(job.id, submission);
    location.hash = job.id;
  });
  addEventListener("hashchange", route);
  route();
} catch (error) {
  const needsKey = error instanceof api.ApiError && error.status === 401;
  say(
    byId("page-error"),
    needsKey ? "This server needs an API key. Enter one with the button above." : messageOf(error),
  );
}
