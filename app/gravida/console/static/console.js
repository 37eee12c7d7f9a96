// Every page works without this script, except that a chosen file is not kept between steps.

const say = (text) => { document.querySelector("#status").textContent = text; };
const mention = (text) => { say(text); setTimeout(say, 3000, ""); };

function localiseTimes() {
  const format = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

// Put the fresh copy of the page's changing part in its place. Any other page is opened whole.
async function swap(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("#changing");
  if (response.redirected) return location.assign(response.url);
  if (!fresh) return say(page.querySelector("main p")?.textContent ?? "That did not work.");
  const focused = document.activeElement.id;
  document.querySelector("#changing").replaceWith(fresh);
  localiseTimes();
  (fresh.querySelector("[role=alert]") ?? document.getElementById(focused))?.focus();
}

async function download(response) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  const done = document.querySelector("#downloaded");
  done.textContent = response.headers.get("Gravida-Summary");
  done.hidden = false;
  done.focus();
}

// The file stays in the browser, and is sent again at each step: the server keeps no copy.
let sending;
async function sendWithFile(form, action) {
  sending?.abort();
  const { signal } = (sending = new AbortController());
  form.ariaBusy = "true";
  say("Reading the file…");
  try {
    const response = await fetch(action, { method: "POST", body: new FormData(form), signal });
    say("");
    await (response.headers.has("Content-Disposition") ? download : swap)(response);
  } catch {
    if (signal.aborted) return;
    say("The file could not be sent. If it has changed, choose it again.");
  }
  form.ariaBusy = null;
}

async function watchProgress() {
  if (!document.querySelector("#changing[data-running]")) return;
  while (document.querySelector("#changing[data-running]")) {
    await new Promise((resume) => setTimeout(resume, 1000));
    await fetch(location.pathname).then(swap, () => {});
  }
  mention(document.querySelector("#changing").dataset.status);
}

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    mention("Copied.");
  } catch {
    // Browsers give the clipboard only to HTTPS and local pages.
    source.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren(source);
    say("The text is selected: copy it with your keyboard.");
  }
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-copy]")?.dataset.copy;
  if (source) copy(document.getElementById(source));
  if (target.closest("[data-print]")) print();
});

document.addEventListener("change", ({ target }) => {
  if (!target.form?.matches("[data-keeps-file]")) return;
  if (target.type === "file") document.querySelector("#changing").replaceChildren();
  if (target.closest("[data-rereads]")) sendWithFile(target.form, target.form.action);
});

const dropZone = document.querySelector(".drop");
dropZone?.addEventListener("dragover", (event) => event.preventDefault());
dropZone?.addEventListener("drop", (event) => {
  event.preventDefault();
  const input = dropZone.querySelector("input");
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

// A second press must not log a second answer, or start a second job.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy) return event.preventDefault();
  if (form.matches("[data-keeps-file]")) {
    event.preventDefault();
    sendWithFile(form, event.submitter?.getAttribute("formaction") ?? form.action);
  } else if (form.method === "post") {
    form.ariaBusy = "true";
    setTimeout(() => { form.ariaBusy = null; }, 10_000);
  }
});

localiseTimes();
watchProgress();
document.querySelector("[role=alert]")?.focus();
