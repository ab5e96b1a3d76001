"use strict";
// Corrects a transcript in place. Changes go to a Draft, and from there to the service on Save.

const editor = one("#editor");
const draft = new Draft(editor.dataset.job);
const LINES_URL = `${editor.dataset.home}/jobs/${editor.dataset.job}/lines`;
// Lines come in blocks, of which the browser lays out only those in view.
const LINES_A_BLOCK = 50;
const rows = [];
let saved = { version: 0, lines: [] };
let isSaving = false;
const toEnrol = new Map(); // the names given to whole speakers, and whether to remember each

const valueOf = (line, field) => draft.find(line, field)?.value ?? saved.lines[line][field];
const isInConflict = (change) => change.base !== saved.lines[change.line][change.field];
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

function makeRow(line) {
  const time = element("button", { type: "button", className: "time", tabIndex: -1 });
  const speaker = element("span", { className: "speaker", ariaLabel: "Speaker", role: "textbox", dir: "auto" });
  const text = element("span", { className: "words", ariaLabel: "Words", role: "textbox", dir: "auto" });
  speaker.contentEditable = text.contentEditable = "plaintext-only";
  const row = element("div", { className: "line" }, time, speaker, text, element("p", { className: "banner warn", hidden: true }));
  row.dataset.line = line;
  return row;
}

function show(line) {
  const [time, speaker, text, conflict] = rows[line].children;
  time.textContent = clock(saved.lines[line].start);
  for (const [field, cell] of [["speaker", speaker], ["text", text]]) {
    if (cell.textContent !== valueOf(line, field)) cell.textContent = valueOf(line, field);
  }
  const changes = ["speaker", "text"].map((field) => draft.find(line, field)).filter(Boolean);
  const theirs = changes.filter(isInConflict).map(({ field }) => `“${saved.lines[line][field]}”`);
  rows[line].classList.toggle("changed", changes.length > 0);
  conflict.hidden = !theirs.length;
  conflict.replaceChildren(...(theirs.length ? [
    `Someone else has saved ${theirs.join(" and ")} here. `,
    element("button", { type: "button", value: "mine" }, "Keep mine"), " ",
    element("button", { type: "button", value: "theirs" }, "Take theirs"),
  ] : []));
}

function showState() {
  const count = new Set(draft.changes.map((change) => change.line)).size;
  one("#state").textContent = isSaving ? "Saving…" : count ? `${count} unsaved line${count > 1 ? "s" : ""}` : `Version ${saved.version} is saved`;
  one("#undo").disabled = !draft.canUndo;
}

function showSpeakers() {
  const names = new Set(saved.lines.map((_, line) => valueOf(line, "speaker")).filter(Boolean));
  one("#speakers").hidden = !names.size;
  one("#speakers .pair").replaceChildren(...[...names].map((name) => {
    const input = element("input", { defaultValue: name, maxLength: 100, ariaLabel: `Rename ${name}`, dir: "auto" });
    const offer = element("input", { type: "checkbox", checked: toEnrol.get(name), value: name });
    const isOffered = toEnrol.has(name) && "mayEnrol" in editor.dataset;
    return element("div", {}, input, ...(isOffered ? [element("label", {}, offer, " Remember this voice for later jobs")] : []));
  }));
}

function change(values, isUndo = false) {
  if (!isUndo) draft.remember(values.map(({ line, field }) => ({ line, field, value: valueOf(line, field) })));
  for (const { line, field, value } of values) {
    draft.put({ line, field, value, base: draft.find(line, field)?.base ?? saved.lines[line][field] });
    show(line);
  }
  showState();
}

function undo() {
  const values = draft.takeLastStep();
  change(values, true);
  if (values.some(({ field }) => field === "speaker")) showSpeakers();
  if (values.length === 1) rows[values[0].line].scrollIntoView({ block: "nearest" });
}

// Takes a new version. `sent` are the changes that have made it, if it is ours.
function adopt(latest, sent = []) {
  const earlier = saved.lines;
  saved = latest;
  for (const { line, field, value } of sent) {
    const [now, base] = [draft.find(line, field)?.value ?? earlier[line][field], saved.lines[line][field]];
    draft.put({ line, field, base, value: now === value ? base : now }); // it may have been typed on meanwhile
  }
  for (const each of draft.changes.filter(({ line, field, value }) => value === saved.lines[line][field])) {
    draft.put({ ...each, base: each.value });
  }
  for (let first = rows.length; first < saved.lines.length; first += LINES_A_BLOCK) {
    const block = saved.lines.slice(first, first + LINES_A_BLOCK).map((_, offset) => makeRow(first + offset));
    rows.push(...block);
    one("#lines").append(element("div", { className: "block" }, ...block));
  }
  const touched = new Set([...sent, ...draft.changes].map(({ line }) => line));
  saved.lines.forEach((now, line) => {
    if (touched.has(line) || ["start", "text", "speaker"].some((field) => now[field] !== earlier[line]?.[field])) show(line);
  });
  showSpeakers();
}

async function ask(url, body) {
  const answer = await sendJson(url, body);
  if (answer.error) throw answer.error;
  return answer;
}

function showProblem(error) {
  Object.assign(one("#problem"), { hidden: !error, textContent: error?.message ?? "" });
}

// A speaker whose lines all get one name is renamed, which also moves their turns and figures.
function correctionOf(changes) {
  const newNames = new Map();
  saved.lines.forEach(({ speaker }, line) => newNames.set(speaker, (newNames.get(speaker) ?? new Set()).add(valueOf(line, "speaker"))));
  const speakers = new Map([...newNames].filter(([old, names]) => old && names.size === 1 && !names.has(old)).map(([old, [name]]) => [old, name]));
  // Renaming comes last in a correction, so it would also catch a line that is given the old name.
  for (const { field, value } of changes) if (field === "speaker") speakers.delete(value);
  const single = changes.filter(({ line, field }) => field === "text" || !speakers.has(saved.lines[line].speaker));
  const segments = single.map(({ line, field, value }) => ({ index: line, [field]: value }));
  return { version: saved.version, segments, speakers: Object.fromEntries(speakers) };
}

async function save() {
  if (isSaving) return;
  document.activeElement.dispatchEvent(new Event("change", { bubbles: true })); // a name that is being typed
  isSaving = true;
  showState();
  try {
    adopt(await ask(LINES_URL));
    const sent = draft.changes;
    const conflict = sent.find(isInConflict);
    if (conflict) {
      rows[conflict.line].scrollIntoView({ block: "center" });
      throw new Error("Someone else has changed the marked lines. Choose for each, and save again.");
    }
    if (sent.length) adopt(await ask(LINES_URL, correctionOf(sent)), sent);
    for (const [name, isWanted] of toEnrol) {
      if (!isWanted) continue;
      toEnrol.delete(name);
      await ask(`${editor.dataset.home}/voices`, { name, job: editor.dataset.job, speaker: name });
      tell("good", `The voice of ${name} is remembered.`);
    }
    showSpeakers();
    showProblem(null);
  } catch (error) {
    showProblem(error.code === "stale_version" ? new Error("Someone else has just saved. Your changes are kept: save again.") : error);
  }
  isSaving = false;
  showState();
}

const media = () => one("audio, video");
const lineOf = (node) => Number(node?.closest?.(".line")?.dataset.line ?? -1);
const stepBack = () => { if (media()) media().currentTime -= 3; };
let lastDoubt = { line: 0, end: 0 };

function goToNextDoubt() {
  const at = lineOf(document.activeElement);
  const from = at < 0 || at === lastDoubt.line ? lastDoubt : { line: at, end: 0 };
  for (let line = from.line; line < rows.length; line++) {
    const [text, after] = [valueOf(line, "text"), line === from.line ? from.end : 0];
    const pieces = [...text.matchAll(/\S+/g)].filter((piece) => piece.index >= after);
    const isIn = (piece, word) => (/[a-z]/i.test(word) ? piece[0] === word : piece[0].includes(word));
    const piece = pieces.find((each) => saved.lines[line].doubtful.some((word) => isIn(each, word)));
    if (!piece) continue;
    const cell = one(".words", rows[line]);
    lastDoubt = { line, end: piece.index + piece[0].length };
    cell.normalize();
    cell.focus();
    rows[line].scrollIntoView({ block: "center" });
    getSelection().setBaseAndExtent(cell.firstChild, piece.index, cell.firstChild, lastDoubt.end);
    if (media()) media().currentTime = saved.lines[line].start;
    return;
  }
  lastDoubt = { line: 0, end: 0 };
  tell("info", "There is no further doubtful word. Only a job with word times has any.");
}

editor.addEventListener("input", ({ target }) => {
  const line = lineOf(target);
  const field = target.matches(".speaker") ? "speaker" : "text";
  if (line >= 0 && (field === "text" || target.textContent.trim())) change([{ line, field, value: target.textContent }]);
});

editor.addEventListener("focusout", ({ target }) => {
  if (!target.matches(".speaker")) return;
  show(lineOf(target)); // a line cannot lose its speaker
  showSpeakers();
});

editor.addEventListener("change", ({ target }) => {
  if (!target.matches("#speakers input")) return;
  if (target.type === "checkbox") return toEnrol.set(target.value, target.checked);
  const [old, value] = [target.defaultValue, target.value.trim()];
  if (!value || value === old) return;
  target.defaultValue = value;
  change(saved.lines.map((_, line) => ({ line, field: "speaker", value })).filter(({ line }) => valueOf(line, "speaker") === old));
  toEnrol.set(value, false);
  setTimeout(showSpeakers);
});

const ACTIONS = { save, undo, "step-back": stepBack, "next-doubt": goToNextDoubt };

editor.addEventListener("click", ({ target }) => {
  const line = lineOf(target);
  if (target.id in ACTIONS) ACTIONS[target.id]();
  else if (target.matches(".time") && media()) {
    media().currentTime = saved.lines[line].start;
    media().play().catch(() => {});
  } else if (target.matches(".line .banner button")) {
    for (const each of draft.changes.filter((each) => each.line === line && isInConflict(each))) {
      const base = saved.lines[line][each.field];
      draft.remember([each]);
      draft.put({ ...each, base, value: target.value === "mine" ? each.value : base });
    }
    show(line);
    showState();
  }
});

document.addEventListener("keydown", (event) => {
  const line = lineOf(event.target);
  const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey && !event.shiftKey;
  if (event.isComposing) return;
  if (event.key === "Escape") media()?.[media().paused ? "play" : "pause"]()?.catch(() => {});
  else if (event.key === "Enter" && event.target.isContentEditable) one(".words", rows[line + 1] ?? rows[line]).focus();
  else if (event.altKey && !event.ctrlKey && event.code === "KeyB") stepBack();
  else if (event.altKey && !event.ctrlKey && event.code === "KeyN") goToNextDoubt();
  else if (isCommand && event.key === "s") save();
  else if (isCommand && event.key === "z" && !event.target.matches("input")) undo();
  else return;
  event.preventDefault();
});

editor.addEventListener("timeupdate", ({ target }) => {
  const row = rows[saved.lines.findLastIndex(({ start }) => start <= target.currentTime + 0.05)];
  one(".line[aria-current]")?.removeAttribute("aria-current");
  row?.setAttribute("aria-current", "true");
}, true);

addEventListener("beforeunload", (event) => {
  if (!draft.isKept && draft.changes.length) event.preventDefault();
});

ask(LINES_URL).then((latest) => { adopt(latest); showState(); }, showProblem);
