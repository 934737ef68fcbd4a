// Every form works without this script. It keeps what was typed in this tab until the service has accepted it:
// across a reload, a sign-in, and a live update that takes the form away.
"use strict";

(() => {
  const TYPED = "textarea, input:is(:not([type]), [type=text], [type=number], [type=checkbox])";
  const { person, sent } = document.body.dataset;
  const filled = new WeakSet();
  const forms = () => [...document.querySelectorAll("main form[method=post]")];
  const valueOf = (field) => (field.type === "checkbox" ? "checked" : "value");
  // A draft belongs to the version that it was typed for, and is never put under another question.
  const nameOf = (form) => `${new URL(form.action).pathname} ${form.elements.version?.value ?? ""}`;

  function drafts() {
    try {
      return JSON.parse(sessionStorage.drafts ?? "{}");
    } catch {
      return {};
    }
  }

  function put(name, draft) {
    try {
      sessionStorage.drafts = JSON.stringify({ ...drafts(), [name]: draft });
    } catch {
      // The browser allows no storage. The service still gives back what it refuses.
    }
  }

  function keep(form, sending = false) {
    const fields = [...form.querySelectorAll(TYPED)];
    const unsent = form.matches("[data-unsent]");
    const known = drafts()[nameOf(form)];
    if (unsent && !known) return;
    const written = (field) => field.type !== "checkbox" && field.value.trim() && (known || field.value !== field.defaultValue);
    const values = Object.fromEntries(fields.map((field) => [field.name, field[valueOf(field)]]));
    const origin = unsent ? known : { person, page: location.pathname };
    put(nameOf(form), fields.some(written) ? { ...origin, values, sending } : undefined);
  }

  function restore(form, draft) {
    if (filled.has(form)) return;
    filled.add(form);
    for (const field of form.querySelectorAll(TYPED)) {
      if (field.name in draft.values) field[valueOf(field)] = draft.values[field.name];
    }
    form.closest("details")?.setAttribute("open", "");
  }

  function showOrphan(name, draft) {
    const notice = document.getElementById("orphan").content.firstElementChild.cloneNode(true);
    notice.dataset.draft = name;
    notice.querySelector("textarea").value = Object.values(draft.values).filter((value) => value && value !== true).join("\n");
    document.querySelector("main").before(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  // Gives each draft to its form, or shows it if the form has gone.
  function place() {
    for (const [name, draft] of Object.entries(drafts())) {
      if (draft.person !== person) continue;
      const form = forms().find((each) => nameOf(each) === name);
      const shown = [...document.querySelectorAll("[data-draft]")].find((each) => each.dataset.draft === name);
      if (form) {
        restore(form, draft);
        shown?.remove();
      } else if (!shown && draft.page === location.pathname) showOrphan(name, draft);
    }
  }

  function close(box) {
    if (box.contains(document.activeElement)) box.querySelector("summary").focus();
    box.open = false;
  }

  document.addEventListener("input", ({ target }) => {
    if (!forms().includes(target.form)) return;
    filled.add(target.form);
    keep(target.form);
  });

  document.addEventListener("submit", (event) => {
    if (!forms().includes(event.target)) return;
    keep(event.target, true);
    document.getElementById("sending").hidden = false;
  });

  addEventListener("pageshow", () => (document.getElementById("sending").hidden = true));

  document.addEventListener("click", (event) => {
    const notice = event.target.closest("[data-draft]");
    if (notice && event.target.matches("button")) {
      put(notice.dataset.draft, undefined);
      notice.remove();
    } else if (event.target.matches("[data-close]")) {
      event.preventDefault();
      close(event.target.closest("details"));
    }
  });

  for (const [name, draft] of Object.entries(drafts())) {
    if (draft.sending) put(name, sent ? undefined : { ...draft, sending: false });
  }
  const unsent = document.querySelector("[data-unsent]");
  if (unsent?.querySelector("[data-sign-in]") && drafts()[nameOf(unsent)]) {
    unsent.querySelector("[data-sign-in]").removeAttribute("target");
    for (const each of unsent.querySelectorAll("[data-unless-kept]")) each.remove();
  }
  if (person && !unsent) {
    place();
    new MutationObserver(place).observe(document.querySelector("main"), { childList: true, subtree: true });
  }
})();
