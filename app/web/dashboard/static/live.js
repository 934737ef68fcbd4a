// Every page works without this script. It keeps the page current, by fetching it again and changing what differs.
"use strict";

const main = document.querySelector("main");
const offline = document.getElementById("offline");

const LINES = "tr, p, pre, summary, h2, h3, dt, .bullets > li";

// Nodes are matched by what they stand for. Only those that are alike in that are matched by their order.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  if (node.matches(".diff tr")) return `${node.className} ${node.lastElementChild.textContent}`;
  return `${node.nodeName} ${node.id || (node.dataset.key ?? node.getAttribute("name") ?? "")}`;
}

function byKey(nodes) {
  const groups = new Map();
  for (const node of nodes) groups.get(keyOf(node))?.push(node) ?? groups.set(keyOf(node), [node]);
  return groups;
}

// What the person has opened, typed, selected or focused stays as it is.
function merge(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("input, textarea, select, [data-unfold]") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unmatched = byKey(old.childNodes);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.shift(), child]);
  for (const gone of [...unmatched.values()].flat()) gone.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) merge(kept, child);
    // Moving an element would cost it its focus, so the white space before it gives way.
    while (kept && next !== kept && kept.nodeType === Node.ELEMENT_NODE && next.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = text.nextSibling;
      old.append(text);
    }
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

// The lines in sight, from the middle of the window outwards. One that its table has twice cannot be told again.
function linesInSight() {
  const lines = [...main.querySelectorAll(`:is(${LINES}):not(nav *)`)].map((line) => ({ line, box: line.getBoundingClientRect() }));
  const seen = lines.filter(({ line, box }) => box.bottom > 0 && box.top < innerHeight && line.checkVisibility?.() !== false);
  const tables = new Map([...new Set(seen.map(({ line }) => line.closest(".diff tbody")))].map((body) => [body, byKey(body?.children ?? [])]));
  const distance = ({ box }) => Math.max(box.top - innerHeight / 2, innerHeight / 2 - box.bottom, 0);
  return seen
    .filter(({ line }) => (tables.get(line.closest(".diff tbody")).get(keyOf(line))?.length ?? 1) === 1)
    .sort((one, other) => distance(one) - distance(other))
    .map(({ line, box }) => ({ line, top: box.top, words: wordsOf(line) }));
}

function wordsOf(line) {
  return line.matches(".diff tr") ? keyOf(line) : line.textContent;
}

// Shows the fresh content, and scrolls so that the line under the eye stays there. At the top, what is new comes into sight.
function update(fresh) {
  const lines = scrollY > 0 ? linesInSight() : [];
  merge(main, fresh);
  const same = lines.find(({ line, words }) => line.isConnected && wordsOf(line) === words);
  if (same) scrollBy(0, same.line.getBoundingClientRect().top - same.top);
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Live": "1" }, signal: AbortSignal.timeout(20000) });
  if (response.status >= 500) throw new Error(response.statusText);
  // The session has ended, or the person may no longer see this.
  if (response.redirected || !response.ok) return location.reload();
  update(new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main"));
}

async function keepCurrent() {
  while (Number(main.dataset.live)) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * main.dataset.live));
    if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  }
}

document.addEventListener("keydown", (event) => {
  const search = [...document.querySelectorAll("input[type=search]")].pop();
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
  if (event.key === "Escape") for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-unfold]")) return;
  const open = target.textContent === "Expand all";
  for (const fold of document.querySelectorAll(".fold")) fold.open = open;
  target.textContent = open ? "Collapse all" : "Expand all";
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-most]")) return;
  target.setCustomValidity(target.files[0]?.size > target.dataset.most ? "This archive is too large." : "");
});

if (!window.isSecureContext) document.getElementById("needs-https")?.removeAttribute("hidden");
keepCurrent();
