// Choosing files and a goal, and uploading them.
import * as api from "./api.js";
import { byId, element, find, fromTemplate, say } from "./dom.js";
import { buildOptions, getOptions, setOptions } from "./options.js";
import { fileSize, isAbort, joined, messageOf, timeLeft } from "./words.js";

/** A goal is nothing more than values for these options. */
const NO_GOAL = { method: "", stems: "", sources: "", output: "" };
const GOALS = [
  { id: "auto", title: "Work it out for me", hint: "Decided from the recording", options: {} },
  {
    id: "bleed",
    title: "Remove microphone bleed",
    hint: "A podcast or band, one track a microphone",
    options: { output: "tracks" },
  },
  {
    id: "speech",
    title: "Clean up speech",
    hint: "Lift a voice out of noise or music",
    options: { stems: "speech,background" },
  },
  {
    id: "talkers",
    title: "Separate talkers",
    hint: "An interview on one stereo recorder",
    options: { sources: "2" },
  },
  {
    id: "vocals",
    title: "Vocals and backing",
    hint: "For karaoke, covers and remixes",
    options: { stems: "vocals,accompaniment" },
  },
  {
    id: "four",
    title: "Four stems",
    hint: "Vocals, bass, drums and the rest",
    options: { stems: "vocals,bass,drums,other" },
  },
  {
    id: "melody",
    title: "Lead melody",
    hint: "Any solo over a band, with its pitch",
    options: { method: "imm" },
  },
];
const DEMO = { url: "/web/duo.flac", name: "duo.flac", options: { stems: "vocals,drums" } };

const form = find("#form", HTMLFormElement);
const picker = find("#picker", HTMLInputElement);
const talkers = find("#talkers", HTMLInputElement);
const bypass = find("#bypass", HTMLInputElement);
const melody = find("#melody", HTMLInputElement);

/** @type {File[]} */
let files = [];
/** @type {WeakSet<File>} those to leave as they are */
const bypassed = new WeakSet();
let isUploading = false;
let maxBytes = Infinity;
/** @type {(job: api.Job, submission: api.Submission) => void} */
let onSubmitted;

function setBypassOption() {
  setOptions({
    bypass: files.flatMap((file, i) => files.length > 1 && bypassed.has(file) ? [i + 1] : [])
      .join(),
  });
}

/** @param {File} file */
function bypassChoice(file) {
  const box = element("input", {
    type: "checkbox",
    checked: bypassed.has(file),
    ariaLabel: `Leave ${file.name} as it is`,
  });
  box.onchange = () => {
    bypassed[box.checked ? "add" : "delete"](file);
    setBypassOption();
  };
  return element(
    "label",
    { className: "inline hint", hidden: files.length < 2 },
    box,
    "Leave as it is",
  );
}

/** @param {File[]} chosen */
function setFiles(chosen) {
  const countsFiles = files.length > 1 || chosen.length > 1;
  files = chosen;
  if (countsFiles) setBypassOption();
  byId("files").replaceChildren(...files.map((file, index) => {
    const remove = element(
      "button",
      { type: "button", ariaLabel: `Remove ${file.name}` },
      fromTemplate("close-icon"),
    );
    remove.onclick = () => {
      setFiles(files.filter((other) => other !== file));
      byId("choose").focus();
    };
    const facts = joined(files.length > 1 && `Microphone ${index + 1}`, fileSize(file.size));
    return element(
      "li",
      { className: "card" },
      element("span", { className: "name", title: file.name }, file.name),
      element("span", { className: "hint" }, facts),
      bypassChoice(file),
      remove,
    );
  }));
  say(byId("form-error"));
  if (talkers.value === talkers.defaultValue) { // not typed by the user
    talkers.value = talkers.defaultValue = String(Math.max(2, files.length));
    if (currentGoal() === "talkers") setOptions({ sources: talkers.value });
  }
  showGoal();
}

/** @param {Iterable<File>} more */
function addFiles(more) {
  if (isUploading) return;
  /** @param {File} file */
  const identity = (file) => JSON.stringify([file.name, file.size, file.lastModified]);
  const known = new Set(files.map(identity));
  const added = [...more].filter((file) => !known.has(identity(file)));
  added.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  setFiles([...files, ...added]);
}

function currentGoal() {
  const { method = "", stems = "", sources = "", output } = getOptions();
  if (output === "tracks" && !stems) return "bleed";
  if (sources && !stems) return "talkers";
  return GOALS.find(({ options }) =>
    (options.method ?? "") === method && (options.stems ?? "") === stems && !options.sources &&
    !options.output
  )?.id;
}

/** Makes the plain choices reflect the options. */
function showGoal() {
  const goal = currentGoal();
  for (const { id } of GOALS) find(`#goal-${id}`, HTMLInputElement).checked = id === goal;
  byId("talkers-field").hidden = talkers.disabled = goal !== "talkers";
  if (goal === "talkers") talkers.value = getOptions().sources;
  byId("bypass-field").hidden = goal !== "bleed" || files.length > 1;
  bypass.value = getOptions().bypass ?? "";
  byId("melody-field").hidden = melody.disabled = getOptions().method !== "imm";
}

function buildGoals() {
  byId("goals").append(...GOALS.map(({ id, title, hint, options }) => {
    const radio = element("input", { type: "radio", name: "goal", id: `goal-${id}` });
    radio.onchange = () => {
      setOptions({
        ...NO_GOAL,
        ...options,
        ...id !== "bleed" && files.length < 2 && { bypass: "" },
        ...options.sources && { sources: talkers.value || "2" },
      });
      showGoal();
    };
    const detail = element("span", { className: "hint" }, hint);
    return element("label", { className: "card goal" }, radio, title, detail);
  }));
  bypass.oninput = () => setOptions({ bypass: bypass.value });
  talkers.oninput = () => setOptions({ sources: talkers.value });
}

/** @param {boolean} uploading */
function showUploading(uploading) {
  isUploading = uploading;
  byId("upload").hidden = !uploading;
  byId("submit-row").hidden = byId("drop").inert = byId("files").inert = uploading;
  byId(uploading ? "cancel-upload" : "submit").focus();
  if (uploading) byId("upload").scrollIntoView({ block: "nearest" });
}

/**
 * @param {number} sent
 * @param {number} total
 * @param {number} seconds so far
 */
function showUploadProgress(sent, total, seconds) {
  find("#upload-bar", HTMLProgressElement).value = total ? sent / total : 0;
  byId("upload-detail").textContent = sent === total && total ? "Checking the audio…" : joined(
    total > 0 && `${fileSize(sent)} of ${fileSize(total)}`,
    seconds > 0.5 && sent > 0 && timeLeft(seconds * (total - sent) / sent),
  );
}

/** @param {() => Promise<api.Submission>} prepare */
async function submit(prepare) {
  if (isUploading) return;
  const cancel = new AbortController(), started = performance.now();
  byId("cancel-upload").onclick = () => cancel.abort();
  say(byId("form-error"));
  showUploadProgress(0, 0, 0);
  showUploading(true);
  try {
    const submission = await prepare();
    const job = await api.submit(submission, cancel.signal, (sent, total) => {
      showUploadProgress(sent, total, (performance.now() - started) / 1000);
    });
    if (submission.files === files) {
      setFiles([]);
      melody.value = "";
    }
    onSubmitted(job, submission);
  } catch (error) {
    if (!isAbort(error)) say(byId("form-error"), `No job was started: ${messageOf(error)}`);
  } finally {
    showUploading(false);
  }
}

async function prepareDemo() {
  const recording = await (await api.request(DEMO.url)).blob();
  const { format } = getOptions();
  return {
    files: [new File([recording], DEMO.name)],
    options: { ...DEMO.options, ...format && { format } },
  };
}

/** @param {SubmitEvent} event */
function onSubmit(event) {
  event.preventDefault();
  if (!files.length) return say(byId("form-error"), "Choose a recording first, or try the demo.");
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  if (bytes > maxBytes) {
    return say(
      byId("form-error"),
      `That is ${fileSize(bytes)}, and this server takes up to ${fileSize(maxBytes)}.`,
    );
  }
  if (!form.checkValidity()) {
    find("#advanced", HTMLDetailsElement).open = true;
    return form.reportValidity();
  }
  const pitches = melody.disabled ? undefined : melody.files?.[0];
  submit(() => Promise.resolve({ files, melody: pitches, options: getOptions() }));
}

/** Files may be dropped anywhere on the page. */
function acceptDrops() {
  document.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes("Files") || event.target === melody) return;
    event.preventDefault();
    byId("drop").classList.add("over");
  };
  document.ondragleave = () => byId("drop").classList.remove("over");
  document.ondrop = (event) => {
    byId("drop").classList.remove("over");
    if (!event.dataTransfer?.files.length || event.target === melody) return;
    event.preventDefault();
    addFiles(event.dataTransfer.files);
    location.hash = "";
  };
}

/**
 * @param {api.Catalogue} catalogue
 * @param {typeof onSubmitted} onJob
 */
export function buildForm(catalogue, onJob) {
  onSubmitted = onJob;
  maxBytes = catalogue.limits.upload_bytes;
  buildOptions(catalogue, showGoal);
  buildGoals();
  showGoal();
  acceptDrops();
  form.onsubmit = onSubmit;
  byId("demo").onclick = () => submit(prepareDemo);
  byId("choose").onclick = () => picker.click();
  picker.onchange = () => {
    addFiles(picker.files ?? []);
    picker.value = "";
  };
  addEventListener("beforeunload", (event) => isUploading && event.preventDefault());
}
