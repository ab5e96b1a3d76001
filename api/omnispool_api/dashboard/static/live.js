"use strict";
// Keeps a page up to date by fetching it again and changing only what differs, so that focus and
// selection survive. An element with an id is only matched with one that has the same id.

const REFRESH_MS = 2000;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-stream")) return; // player.js fills this from the job's stream
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const wantedIds = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !wantedIds.has(child.id)) child.remove();
  let next = node.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let match = next;
    if (wanted.id) while (match && match.id !== wanted.id) match = match.nextSibling;
    else if (match?.id || match?.nodeName !== wanted.nodeName) match = null;
    if (!match) {
      node.insertBefore(wanted, next);
      continue;
    }
    while (next !== match) next = removeAndAdvance(next);
    morph(match, wanted);
    next = match.nextSibling;
  }
  while (next) next = removeAndAdvance(next);
}

function removeAndAdvance(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

// The row that the user last moved the mouse to. If a refresh puts another row under the mouse,
// this stays the same, so that actions.js can ignore a click on the wrong row.
const pointer = { x: null, y: null, row: null };
const rowOf = (element) => element?.closest("[data-row]") ?? null;

function notePointer(event) {
  const hasMoved = event.clientX !== pointer.x || event.clientY !== pointer.y;
  if (event.pointerType !== "mouse" || !hasMoved) return;
  Object.assign(pointer, { x: event.clientX, y: event.clientY, row: rowOf(event.target) });
}
document.addEventListener("pointermove", notePointer);
document.addEventListener("pointerover", notePointer);
document.documentElement.addEventListener("pointerleave", () => (pointer.row = null));
document.addEventListener("scroll", () => {
  if (pointer.x !== null) pointer.row = rowOf(document.elementFromPoint(pointer.x, pointer.y));
});

const pointedList = () => (pointer.row?.isConnected ? pointer.row.parentElement : null);
const focusedRow = () => rowOf(one(":focus-visible"));

// Makes the fetched page keep the rows that are on screen, with their new contents, so that none
// moves while it is in use. Returns whether any change to the list was held back.
function holdRows(list, page) {
  const fresh = page.getElementById(list.id);
  const shown = [...list.children];
  if (shown.map((row) => row.id).join() === [...fresh.children].map((row) => row.id).join()) return false;
  fresh.replaceChildren(...shown.flatMap((row) => ["\n", page.getElementById(row.id) ?? asGone(row)]));
  return true;
}

function asGone(row) {
  const copy = row.cloneNode(true);
  copy.classList.add("gone");
  return copy;
}

// When the focused button has gone, the focus goes where a second Enter is harmless.
function focusNear(element) {
  (rowOf(element)?.querySelector("a") ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
}

function update(page) {
  const [focused, row] = [document.activeElement, focusedRow()];
  const around = [];
  for (let element = focused; element; element = element.parentElement) around.push(element);
  const isLeaving = row && !page.getElementById(row.id);
  const held = pointedList() ?? (isLeaving ? row.parentElement : null);
  let isHolding = false;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    // A list that has become empty is not held, since it has no row to click by mistake.
    if (region.contains(held) && page.getElementById(held.id)) isHolding = holdRows(held, page);
    if (fresh) morph(region, fresh);
  }
  one("#held").hidden = !isHolding;
  if (!focused.isConnected) focusNear(around.find((element) => element.isConnected));
  document.dispatchEvent(new Event("refreshed"));
}

let latestRefresh = 0;

async function refresh() {
  if (!one("[data-live], [data-exists], [data-reload]")) return;
  const number = ++latestRefresh;
  const inUse = pointedList() ? [...pointedList().children] : [focusedRow()];
  try {
    const reply = await fetch(one("[data-exists]")?.dataset.exists ?? location.href, {
      headers: { "X-Refresh": inUse.map((row) => row?.id ?? "").join(" ") },
      signal: AbortSignal.timeout(15000),
    });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (number !== latestRefresh) return;
    if (reply.redirected || (reply.ok && one("[data-reload]"))) {
      one("[data-reload]")?.removeAttribute("data-reload"); // reload only once: a download would leave this page open
      return location.reload();
    }
    const isGone = reply.status === 404 && one("main", page);
    one("#offline").hidden = Boolean(reply.ok || isGone || one("[data-reload]"));
    if (isGone) one("main").replaceWith(one("main", page));
    else if (reply.ok) update(page);
  } catch {
    one("#offline").hidden = false;
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}
setTimeout(keepRefreshing, REFRESH_MS / 2);
