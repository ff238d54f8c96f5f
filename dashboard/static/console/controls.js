// Dialogs, filters, menus and keys. Every listener is on the document, so refreshed content needs no setup.
(() => {
  const dialog = document.getElementById("dialog");
  const on = (type, selector, handle) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    });

  const onPlainClick = (selector, handle) =>
    on("click", selector, (link, event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      handle(link);
    });

  const openDialog = (url) => htmx.ajax("GET", url, { source: dialog, target: dialog });
  onPlainClick("a[data-dialog]", (link) => openDialog(link.href));
  on("submit", "form[data-dialog]", (form, event) => {
    event.preventDefault();
    openDialog(`${form.action}?${new URLSearchParams(new FormData(form))}`);
  });
  // Another view of the same page, such as a chart's range.
  onPlainClick("a[data-view]", (link) => {
    history.replaceState(null, "", link.href);
    document.dispatchEvent(new Event("refresh"));
  });
  on("click", "dialog [data-close]", (_, event) => {
    event.preventDefault();
    dialog.close();
  });
  dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());
  dialog.addEventListener("htmx:afterSwap", () => {
    if (!dialog.open) dialog.showModal();
    dialog.querySelector("[aria-invalid]")?.focus();
  });

  const FAILURES = {
    403: "You may not do this, or your session changed. Reload the page.",
    404: "It is no longer there.",
    413: "This is too large for the server, or for a proxy in front of it. For a large manifest, use `schedwatch fit`.",
  };
  const failureNote = (text) => {
    const note = document.getElementById("failure").content.firstElementChild.cloneNode(true);
    note.querySelector("span").textContent = text;
    return note;
  };

  // The answer to an earlier question must not pass for this one's.
  const showInstead = (answer, note) => {
    answer.replaceChildren(note);
    answer.scrollIntoView({ block: "nearest" });
  };
  // The server would hang up on a very large upload, and the browser could not say why.
  on("htmx:beforeRequest", "form[data-max-bytes]", (form, event) => {
    if (new Blob([form.text.value, ...form.uploads.files]).size <= form.dataset.maxBytes) return;
    event.preventDefault();
    showInstead(event.detail.target, failureNote(form.dataset.tooLarge));
  });

  // A request that failed must not look like one that is still on its way.
  for (const type of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
    document.addEventListener(type, ({ detail }) => {
      const status = detail.xhr.status;
      const cause = status ? `The server answered ${status}` : "The server did not answer";
      const note = failureNote(FAILURES[status] ?? `${cause}. Look at the history before you try again.`);
      if (detail.elt === dialog) dialog.replaceChildren(document.getElementById("bare-dialog").content.cloneNode(true));
      const place = detail.target.closest("dialog")?.querySelector(".dialog-body") ?? detail.target;
      place.querySelector(".failure")?.remove();
      if (place.id === "answer") showInstead(place, note);
      else place.prepend(note);
      if (detail.elt === dialog) dialog.showModal();
    });
  }

  on("input", "input[type=datetime-local]", ({ form }) => {
    const zone = form?.querySelector("[data-browser-zone]");
    if (zone) zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  });

  // After Back, the browser restores what was last chosen, which is not what the page shows.
  addEventListener("pageshow", () => setTimeout(() => document.querySelector("form.filters")?.reset()));
  on("change", "form.filters select", (select) => select.form.requestSubmit());
  on("formdata", "form.filters", (_, { formData }) => {
    // A filter may be repeated, and only its blank values must go.
    const entries = [...formData];
    for (const [name] of entries) formData.delete(name);
    for (const [name, value] of entries) if (value) formData.append(name, value);
  });
  on("click", "[data-copy]", async (button) => {
    const block = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(block);
    await navigator.clipboard?.writeText(block.textContent); // Absent over plain http, where the selection must do.
  });

  const closeMenus = (except) => {
    for (const menu of document.querySelectorAll(".menu[open]")) if (!menu.contains(except)) menu.open = false;
  };
  document.addEventListener("click", (event) => closeMenus(event.target));
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") closeMenus(null);
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.closest("input, textarea, select, dialog")) {
      event.preventDefault();
      search.focus();
    }
  });
  const here = document.querySelector(".top [aria-current]");
  if (here) here.parentElement.scrollLeft = here.offsetLeft - innerWidth / 3; // On a phone the sections scroll.
})();
