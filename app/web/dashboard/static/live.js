// Every page works without this script. It keeps the page current, by fetching it again and changing what differs.
"use strict";

const main = document.querySelector("main");
const offline = document.getElementById("offline");

function alike(old, fresh) {
  return old.nodeName === fresh.nodeName && old.id === fresh.id;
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
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const blank = (node) => node.nodeType === Node.TEXT_NODE && !node.nodeValue.trim();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    while (next && blank(next) && !blank(child)) next = drop(next);
    if (next && alike(next, child)) {
      merge(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) next = drop(next);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Live": "1" }, signal: AbortSignal.timeout(20000) });
  if (response.status >= 500) throw new Error(response.statusText);
  // The session has ended, or the person may no longer see this.
  if (response.redirected || !response.ok) return location.reload();
  merge(main, new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main"));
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
