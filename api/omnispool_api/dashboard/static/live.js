"use strict";
// Keeps a page true: fetches it again, and changes only what differs, so that focus and a
// selection stay where they are. An element with an id is only ever matched with itself.

const REFRESH_MS = 2000;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-stream")) return; // filled by the stream, and not by the server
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

// The row that the mouse was last brought to. A refresh does not change it.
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

// Gives the fresh page the rows that are shown now, each as it is now. Says if that changed it.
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

function update(page) {
  const [focused, row] = [document.activeElement, focusedRow()];
  const focusedIn = rowOf(focused)?.id;
  const isLeaving = row && !page.getElementById(row.id);
  const held = pointedList() ?? (isLeaving ? row.parentElement : null);
  let isHolding = false;
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    // A list that has become empty has no row to hit by mistake.
    if (region.contains(held) && page.getElementById(held.id)) isHolding = holdRows(held, page);
    if (fresh) morph(region, fresh);
  }
  one("#held").hidden = !isHolding;
  // Its button has gone. The row's link is the nearest thing that does no harm.
  if (!focused.isConnected && focusedIn) document.getElementById(focusedIn)?.querySelector("a")?.focus({ preventScroll: true });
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
      one("[data-reload]")?.removeAttribute("data-reload"); // a download leaves this page open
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
