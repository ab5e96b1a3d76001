"use strict";

const REFRESH_MS = 2000;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Live regions: fetch this same page, and swap in the parts that have changed.
const FOCUSABLE = "a, button";
const identify = (control) => control.getAttribute("href") ?? control.form?.getAttribute("action");

function swap(region, fresh) {
  const selection = getSelection();
  const reading = !selection.isCollapsed && selection.containsNode(region, true);
  if (reading || region.matches(":active") || region.isEqualNode(fresh)) return;
  const focused = region.contains(document.activeElement) && identify(document.activeElement);
  region.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
  const text = one("[data-stream]", region);
  const scrolled = text?.scrollTop;
  region.replaceChildren(...fresh.childNodes);
  if (text) {
    one("[data-stream]", region)?.replaceWith(text);
    text.scrollTop = scrolled;
  }
  if (focused) all(FOCUSABLE, region).find((c) => identify(c) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden && one("[data-live], [data-reload]")) {
    try {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
      if (reply.redirected || (reply.ok && one("[data-reload]"))) return location.assign(reply.url);
      one("#offline").hidden = reply.status < 500 || Boolean(one("[data-reload]"));
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const region of all("[data-live]")) {
        const fresh = page.getElementById(region.id);
        if (fresh) swap(region, fresh);
      }
    } catch {
      one("#offline").hidden = false;
    }
  }
  setTimeout(refresh, REFRESH_MS);
}
setTimeout(refresh, REFRESH_MS / 2);

// A running job's text.
function clock(seconds) {
  const time = new Date(1000 * (seconds % 3600)).toISOString().slice(14, 19);
  return seconds < 3600 ? time.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${time}`;
}

function lineFor(segment) {
  const [item, line, time, words] = ["li", "div", "time", "span"].map((tag) => document.createElement(tag));
  time.textContent = clock(segment.start);
  words.textContent = segment.channel === undefined ? segment.text : `Channel ${segment.channel}: ${segment.text}`;
  words.dir = "auto";
  line.append(time, words);
  item.append(line);
  return item;
}

const textSoFar = one("[data-stream]");
if (textSoFar) {
  let source = null;
  // Only while the page is seen, since a browser has few connections for all its tabs.
  const listen = () => {
    source?.close();
    if (document.hidden || !textSoFar.isConnected) return;
    textSoFar.replaceChildren();
    source = new EventSource(textSoFar.dataset.stream);
    source.addEventListener("segment", (event) => textSoFar.append(lineFor(JSON.parse(event.data))));
    source.addEventListener("reset", () => textSoFar.replaceChildren());
    source.addEventListener("end", () => source.close());
  };
  document.addEventListener("visibilitychange", listen);
  listen();
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  const query = one("[data-query]", event.target);
  if (query && location.search) query.value = location.search;
});

// The transcript and the player follow each other.
document.addEventListener("click", (event) => {
  const line = event.target.closest("[data-start], [data-jump]");
  if (!line) return;
  goTo(Number(event.target.dataset.from ?? line.dataset.start ?? line.dataset.jump));
  one("audio, video")?.play().catch(() => {});
});

function goTo(seconds) {
  const player = one("audio, video");
  if (player) player.currentTime = seconds;
  follow({ currentTime: seconds });
}

const LINES_AT_ONCE = 4; // when people talk over each other

function follow(player) {
  const now = player.currentTime + 0.01;
  const started = all("[data-start]").filter((line) => Number(line.dataset.start) <= now + 0.04);
  const said = started.slice(-LINES_AT_ONCE).flatMap((line) => all("[data-from]", line))
    .filter((word) => Number(word.dataset.from) <= now && now < Number(word.dataset.to));
  for (const word of [...all(".said"), ...said]) word.classList.toggle("said", said.includes(word));

  const line = started.at(-1);
  const before = one("[data-start][aria-current]");
  if (line === before) return;
  before?.removeAttribute("aria-current");
  if (!line) return;
  line.setAttribute("aria-current", "true");
  const list = line.closest("ol");
  list.scrollTop = line.offsetTop - list.clientHeight / 3;
}

document.addEventListener("timeupdate", (event) => follow(event.target), true);
// That event comes four times a second, which would skip short words.
setInterval(() => {
  const player = one("audio, video");
  if (player && !player.paused && one("[data-from]")) follow(player);
}, 80);

// A search hit leads here with its time.
const moment = /^#t=(\d+(?:\.\d+)?)$/.exec(location.hash);
if (moment) {
  goTo(Number(moment[1]));
  one("[data-start]")?.closest("section").scrollIntoView({ block: "nearest" });
}

document.addEventListener("error", (event) => {
  if (event.target.matches?.(".player")) one("#unplayable").hidden = false;
}, true);

// Trying a file.
const form = one("#try");
if (form) {
  const [zone, problem, bar, button] = [".drop", "[role=alert]", "progress", "button"].map((s) => one(s, form));
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  document.addEventListener("dragleave", () => zone.classList.remove("over"));
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    if (event.dataTransfer.files.length) form.elements.file.files = event.dataTransfer.files;
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.open("POST", form.action);
    request.responseType = "json";
    request.setRequestHeader("Accept", "application/json");
    request.setRequestHeader("X-CSRF-Token", form.dataset.csrf);
    request.upload.onprogress = (sent) => (bar.value = sent.loaded / (sent.total || 1));
    request.onloadend = () => {
      [button.disabled, bar.hidden] = [false, true];
      if (request.response?.page) return location.assign(request.response.page);
      problem.textContent = request.response?.error?.message ?? "The upload did not get through.";
      problem.hidden = false;
    };
    request.send(new FormData(form));
    [button.disabled, bar.hidden, problem.hidden] = [true, false, true];
  });
}
