"use strict";
// Submits buttons and forms without leaving the page, and shows the outcome.

const notice = one("#notice");

function tell(level, text) {
  notice.className = `banner ${level}`;
  one("span", notice).textContent = text;
  notice.hidden = false;
}

notice.addEventListener("click", (event) => {
  event.preventDefault();
  notice.hidden = true;
});

if (sessionStorage.notice) tell("good", sessionStorage.notice);
sessionStorage.removeItem("notice");

// A search hit's time is in the URL's fragment, which the server never sees. Carry it through sign-in.
if (one("#sign-in")) one("#sign-in").action += location.hash;

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-action] button") || !event.detail) return;
  // Ignore the second click of a double click: the first may have changed the button.
  if (event.detail > 1) return event.preventDefault();
  const row = rowOf(event.target);
  const isStill = event.clientX === Math.floor(pointer.x) && event.clientY === Math.floor(pointer.y);
  if (row && event.pointerType === "mouse" && isStill && row.id !== pointer.row?.id) {
    event.preventDefault();
    pointer.row = row;
    tell("warn", "The page moved under the pointer, so nothing was done.");
  }
});

function showProblems(form, problems) {
  const box = one("[role=alert]", form);
  if (!box) return problems.forEach((problem) => tell("bad", problem));
  box.replaceChildren(...problems.map((text) => Object.assign(document.createElement("p"), { textContent: text })));
  box.hidden = !problems.length;
}

const sending = new WeakSet();

// The key is shown in place, so that a reload cannot send the form again.
function showNewKey(form, made) {
  const card = one("#made");
  [form.hidden, card.hidden] = [true, false];
  one("h1 span", card).textContent = made.owner;
  one("input", card).value = made.key;
  one("input", card).select();
}

async function sendAction(form) {
  const answer = await sendForm(form);
  if (answer.page) return location.assign(answer.page);
  if (answer.key) return showNewKey(form, answer);
  if (answer.error) showProblems(form, [answer.error.message]);
  else tell(answer.level, answer.text);
  await refresh();
}

function upload(form, fields, file, onProgress) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...fields, file })) body.append(name, value);
  return new Promise((resolve) => {
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.open("POST", form.action);
    request.responseType = "json";
    request.setRequestHeader("Accept", "application/json");
    request.setRequestHeader("X-CSRF-Token", csrfToken());
    request.upload.onprogress = (sent) => onProgress(sent.loaded / (sent.total || 1));
    request.onloadend = () => resolve(request.response ?? { error: { message: "The upload did not get through." } });
    request.send(body);
  });
}

// A browser reads no reply before it has sent the whole file, so the options are checked first.
async function sendFile(form, file, onProgress) {
  const { file: _, ...options } = Object.fromEntries(new FormData(form));
  const fields = { ...options, file_type: file.type };
  const check = await sendJson(`${form.action}/check`, fields);
  return check.error ? check : whenSignedIn(() => upload(form, fields, file, onProgress));
}

// Submits each file as a job. Refused files stay selected, so that Run sends only those again.
async function sendFiles(form) {
  const [bar, button, files] = [one("progress", form), one("button", form), [...form.elements.file.files]];
  const [pages, problems, refused] = [[], [], new DataTransfer()];
  [button.disabled, bar.hidden, bar.max] = [true, false, files.length];
  for (const [index, file] of files.entries()) {
    const answer = await sendFile(form, file, (share) => (bar.value = index + share));
    if (answer.page) pages.push(answer.page);
    else {
      problems.push(files.length > 1 ? `${file.name}: ${answer.error.message}` : answer.error.message);
      refused.items.add(file);
    }
  }
  [button.disabled, bar.hidden] = [false, true];
  const queued = `Queued ${pages.length} of ${files.length} files, each as a job.`;
  if (!problems.length) {
    if (pages.length > 1) sessionStorage.notice = queued;
    return location.assign(pages.length > 1 ? form.action : pages[0]);
  }
  form.elements.file.files = refused.files;
  showProblems(form, problems);
  if (pages.length) tell("warn", queued);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-action], #try")) return;
  event.preventDefault();
  if (sending.has(form) || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  sending.add(form);
  showProblems(form, []);
  await (form.id === "try" ? sendFiles(form) : sendAction(form));
  sending.delete(form);
});

const dropZone = one(".drop");
if (dropZone) {
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    dropZone.classList.add("over");
  });
  document.addEventListener("dragleave", () => dropZone.classList.remove("over"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    dropZone.classList.remove("over");
    if (event.dataTransfer.files.length) one("input", dropZone).files = event.dataTransfer.files;
  });
}
