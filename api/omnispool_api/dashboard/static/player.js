"use strict";
// Streams a running job's transcript, and keeps a finished one in sync with the media player.

function clock(seconds) {
  const time = new Date(1000 * (seconds % 3600)).toISOString().slice(14, 19);
  return seconds < 3600 ? time.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${time}`;
}

function lineFor(segment) {
  const [line, time, words, label] = ["li", "time", "span", "bdi"].map((tag) => document.createElement(tag));
  time.textContent = clock(segment.start);
  label.textContent = `Channel ${segment.channel}`;
  words.append(...(segment.channel === undefined ? [] : [label, ": "]), segment.text);
  words.dir = "auto";
  line.append(time, words);
  return line;
}

const stream = { list: null, source: null };

// Streams only while the page is visible, since all of a browser's tabs share a few connections.
function listen() {
  const list = document.hidden ? null : one("[data-stream]");
  if (list === stream.list) return;
  stream.source?.close();
  stream.list = list;
  if (!list) return;
  list.replaceChildren();
  const source = (stream.source = new EventSource(list.dataset.stream));
  source.addEventListener("segment", (event) => list.append(lineFor(JSON.parse(event.data))));
  source.addEventListener("reset", () => list.replaceChildren());
  source.addEventListener("end", () => {
    source.close();
    refresh();
  });
  // EventSource gives up after an HTTP error, as during a restart, so the next refresh reconnects.
  source.addEventListener("error", (event) => {
    if (event.data) source.close();
    else if (source.readyState === EventSource.CLOSED) stream.list = null;
  });
}
document.addEventListener("visibilitychange", listen);
document.addEventListener("refreshed", listen);
listen();

const LINES_AT_ONCE = 4; // how many lines may overlap in time, when people talk over each other
// The transcript follows the player until the reader scrolls it.
const following = { isOn: true, scrolledTo: 0 };

function setFollowing(isOn) {
  following.isOn = isOn;
  one("#follow").hidden = isOn || !one("audio, video");
}

function scrollToCurrentLine() {
  const line = one("[data-start][aria-current]")?.parentElement;
  if (!line || !following.isOn) return;
  const list = line.parentElement;
  list.scrollTop = line.offsetTop - list.clientHeight / 3;
  following.scrolledTo = list.scrollTop;
}

function markShot(now) {
  const current = all("[data-shot]").findLast((shot) => Number(shot.dataset.shot) <= now);
  const before = one("[data-shot][aria-current]");
  if (current === before) return;
  before?.removeAttribute("aria-current");
  current?.setAttribute("aria-current", "true");
  const strip = one("#shots");
  if (current && following.isOn) strip.scrollLeft = current.parentElement.offsetLeft - strip.clientWidth / 3;
}

function follow(player) {
  const now = player.currentTime + 0.01;
  const started = all("[data-start]").filter((time) => Number(time.dataset.start) <= now + 0.04);
  const said = started.slice(-LINES_AT_ONCE).flatMap((time) => all("[data-from]", time.parentElement))
    .filter((word) => Number(word.dataset.from) <= now && now < Number(word.dataset.to));
  for (const word of [...all(".said"), ...said]) word.classList.toggle("said", said.includes(word));

  markShot(now);
  const [current, before] = [started.at(-1), one("[data-start][aria-current]")];
  if (current === before) return;
  before?.removeAttribute("aria-current");
  current?.setAttribute("aria-current", "true");
  if (getSelection().isCollapsed) scrollToCurrentLine();
}

// Seeks to a time. A clicked line (`isInView`) is not scrolled, so that a double click selects a word.
function goTo(seconds, isInView = false) {
  const player = one("audio, video");
  if (player) player.currentTime = seconds;
  following.isOn = !isInView;
  follow({ currentTime: seconds });
  if (one("#recording")) setFollowing(true);
}

document.addEventListener("click", (event) => {
  if (event.target.id === "follow") {
    event.preventDefault();
    setFollowing(true);
    return scrollToCurrentLine();
  }
  const shot = event.target.closest("[data-shot]");
  if (shot) return goTo(Number(shot.dataset.shot) + 0.001);
  const time = event.target.closest(".transcript li")?.querySelector("button");
  const hasSelected = !getSelection().isCollapsed && !event.target.closest("button");
  if (!time || hasSelected) return;
  goTo(Number(event.target.dataset.from ?? time.dataset.start ?? time.dataset.jump), "start" in time.dataset);
  one("audio, video")?.play().catch(() => {});
});

document.addEventListener("scroll", ({ target }) => {
  if (target.matches?.("#recording ol") && Math.abs(target.scrollTop - following.scrolledTo) > 1) setFollowing(false);
}, true);

const showRecording = () => one("#recording")?.scrollIntoView({ block: "nearest" });
document.addEventListener("play", showRecording, true);
document.addEventListener("timeupdate", (event) => follow(event.target), true);
// Also poll, since timeupdate fires only about four times a second and would skip short words.
setInterval(() => {
  const player = one("audio, video");
  if (player && !player.paused && one("[data-from]")) follow(player);
}, 80);

// A search hit links to this page with its time in the URL's fragment.
const moment = /^#t=(\d+(?:\.\d+)?)$/.exec(location.hash);
if (moment) {
  goTo(Number(moment[1]));
  showRecording();
}

document.addEventListener("error", (event) => {
  if (event.target.matches?.(".player")) one("#unplayable").hidden = false;
}, true);
