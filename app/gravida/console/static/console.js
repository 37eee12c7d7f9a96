// Every page works without this script, but then a chosen file is not kept between steps, and a
// form that cannot be sent is lost, as is one left unsent beside another.

const SIGNED_OUT = "Your session has ended, so nothing was sent. What you entered is still here.";
const OFFLINE = "Gravida cannot be reached, so nothing was sent. What you entered is still here: try again when the connection is back.";

const say = (text) => { document.querySelector("#status").textContent = text; };
const mention = (text) => { say(text); setTimeout(say, 3000, ""); };

// A confirmation belongs to the step just taken, so Back and Reload must not show it again.
function forgetConfirmation() {
  const address = new URL(location);
  if (!address.searchParams.has("done")) return;
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
  addEventListener("pagehide", () => document.querySelector("[data-confirmation]")?.remove());
}

// A page that is the reply to a form takes its own address, so that Reload sends nothing again.
function takeOwnAddress() {
  const address = document.querySelector("[data-address]")?.dataset.address;
  if (address) history.replaceState(null, "", address);
}

function holdBack(form, text) {
  const note = document.querySelector("#held-back").content.firstElementChild.cloneNode(true);
  note.querySelector("p").textContent = text;
  note.querySelector("p + p").hidden = text !== SIGNED_OUT;
  form.prepend(note);
  note.focus();
}

// Ask before leaving the page, so that what was typed stays in its boxes and is stored nowhere.
// The reply is the present session's token, which differs once someone has signed in again.
async function canSend(form) {
  form.querySelector("[data-held-back]")?.remove();
  try {
    const options = { redirect: "manual", signal: AbortSignal.timeout(20_000) };
    const response = await fetch("/console/token", options);
    if (response.ok) {
      const token = await response.text();
      for (const box of document.getElementsByName("token")) box.value = token;
      return true;
    }
    holdBack(form, response.type === "opaqueredirect" ? SIGNED_OUT : OFFLINE);
  } catch {
    holdBack(form, OFFLINE);
  }
  return false;
}

// Put the fresh copy of the page's changing part in its place. Any other page is opened whole.
async function swap(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("#changing");
  if (response.redirected) return location.assign(response.url);
  if (!fresh) return say(page.querySelector("main p")?.textContent ?? "That did not work.");
  const focused = document.activeElement.id;
  document.querySelector("#changing").replaceWith(fresh);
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
  done.className = `note ${response.headers.get("Gravida-Tone")}`;
  done.hidden = false;
  done.focus();
}

// The file stays in the browser, and is sent again at each step: the server keeps no copy.
async function sendWithFile(form, action, signal) {
  if (!(await canSend(form)) || signal?.aborted) return;
  say("Reading the file…");
  try {
    const response = await fetch(action, { method: "POST", body: new FormData(form), signal });
    say("");
    await (response.headers.has("Content-Disposition") ? download : swap)(response);
  } catch {
    if (!signal?.aborted) say("The file could not be sent. If it has changed, choose it again.");
  }
}

let reading = { controller: null, finished: null };
function readAgain(form) {
  reading.controller?.abort();
  document.querySelector("#downloaded")?.setAttribute("hidden", "");
  const controller = new AbortController();
  reading = { controller, finished: sendWithFile(form, form.action, controller.signal) };
}

// A press that comes while a correction is being read waits for it.
async function submitWithFile(form, action) {
  form.ariaBusy = "true";
  await reading.finished;
  await sendWithFile(form, action ?? form.action);
  form.ariaBusy = null;
}

let checked;
async function submitIfPossible(form, submitter) {
  form.ariaBusy = "true";
  const possible = await canSend(form);
  form.ariaBusy = null;
  if (!possible) return;
  checked = form;
  form.requestSubmit(submitter);
  checked = null;
}

async function watchProgress() {
  if (!document.querySelector("#changing[data-running]")) return;
  while (document.querySelector("#changing[data-running]")) {
    await new Promise((resume) => setTimeout(resume, 1000));
    await fetch(document.querySelector("#changing").dataset.running).then(swap, () => {});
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

function gatherQuestions(guideline) {
  const asked = guideline.dataset.asks.split(" ");
  for (const name of document.querySelector("#not-asked").dataset.order.split(" ")) {
    const group = document.getElementById(asked.includes(name) ? "asked" : "not-asked");
    group.append(document.getElementById(name));
  }
}

document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-copy]")?.dataset.copy;
  if (source) copy(document.getElementById(source));
  if (target.closest("[data-print]")) print();
  const switcher = target.closest("[data-switch]");
  if (switcher) {
    switcher.form.elements[switcher.dataset.switch].value = switcher.value;
    switcher.form.requestSubmit();
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.selectedOptions?.[0]?.matches("[data-asks]")) gatherQuestions(target.selectedOptions[0]);
  // The style sheet can tell that a date is filled in only by this attribute.
  if (target.type === "date") target.setAttribute("value", target.value);
  if (!target.form?.matches("[data-keeps-file]")) return;
  if (target.type === "file") {
    document.querySelector("#changing").replaceChildren();
    document.querySelector("#changing").removeAttribute("data-ready");
  }
  if (target.closest("[data-rereads]")) readAgain(target.form);
});

// A correction that was held back has no button of its own to press again.
for (const comeback of ["focus", "online"]) {
  addEventListener(comeback, () => {
    const form = document.querySelector("[data-keeps-file]:has([data-held-back])");
    if (form) readAgain(form);
  });
}

const dropZone = document.querySelector(".drop");
dropZone?.addEventListener("dragover", (event) => event.preventDefault());
dropZone?.addEventListener("drop", (event) => {
  event.preventDefault();
  const input = dropZone.querySelector("input");
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});

// What is typed in the page's other forms goes along, for the server to put back in its boxes.
document.addEventListener("formdata", ({ target: form, formData }) => {
  if (!form.matches("[data-together]")) return;
  for (const box of document.querySelectorAll("[data-together] :is(input, select)")) {
    if (box.form !== form && box.value !== box.dataset.saved) formData.set(box.name, box.value);
  }
});

// A second press must not log a second answer, or start a second job.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const filledIn = form.querySelector("input:not([type=hidden]), select, textarea");
  if (form.ariaBusy) {
    event.preventDefault();
  } else if (form.matches("[data-keeps-file]")) {
    event.preventDefault();
    submitWithFile(form, submitter?.getAttribute("formaction"));
  } else if (form.matches("[data-signed-in]") && filledIn && form !== checked) {
    event.preventDefault();
    submitIfPossible(form, submitter);
  } else if (form.method === "post") {
    form.ariaBusy = "true";
    setTimeout(() => { form.ariaBusy = null; }, 10_000);
  }
});

forgetConfirmation();
takeOwnAddress();
watchProgress();
document.querySelector("[role=alert]")?.focus();
