// Keeps an open page true: fresh content, local times and countdowns, and an alarm when it cannot.
(() => {
  const VISIBLE_MS = 5000;
  const HIDDEN_MS = 30000; // The tab's title and icon must still show trouble.
  const TIMEOUT_MS = 10000;
  const root = document.documentElement;

  // Times

  let skew = Number(root.dataset.now) - Date.now(); // Countdowns go by the server's clock.
  const day = { month: "short", day: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const formats = Object.fromEntries(
    Object.entries({
      day,
      clock,
      tick: { ...clock, second: "2-digit" },
      minute: { ...day, ...clock },
      second: { ...day, ...clock, second: "2-digit" },
      full: { year: "numeric", ...day, ...clock, second: "2-digit", timeZoneName: "short" },
    }).map(([name, options]) => [name, new Intl.DateTimeFormat(undefined, options)]),
  );

  function span(seconds) {
    if (seconds < 120) return `${Math.floor(seconds)} s`;
    if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
    return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
  }

  function showTimes(scope, selector = "[data-at]") {
    for (const element of scope.querySelectorAll(selector)) {
      const at = Number(element.dataset.at) * 1000;
      const ahead = (at - Date.now() - skew) / 1000;
      const { as, text = "" } = element.dataset;
      let shown;
      if (as === "ago" || (as === "relative" && ahead < 0)) shown = `${span(Math.max(0, -ahead))} ago`;
      else if (as === "for") shown = span(Math.max(0, -ahead));
      else if (as === "left") shown = span(Math.max(0, ahead));
      else if (as === "in" || as === "relative") shown = ahead >= 1 ? `in ${span(ahead)}` : "now";
      else shown = formats[as].format(at) + text;
      if (element.textContent !== shown) element.textContent = shown;
      if (element.localName === "time" && !element.title) element.title = formats.full.format(at);
    }
  }

  // Refreshing

  // Changes only what differs, so that focus, scroll, selection and typed text stay where they are.
  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
    if (old.localName === "details") fresh.toggleAttribute("open", old.open);
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

    const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
    const spare = Map.groupBy([...old.childNodes].reverse(), key);
    const pairs = [...fresh.childNodes].map((child) => [spare.get(key(child))?.pop(), child]);
    for (const unused of spare.values()) unused.forEach((node) => node.remove());
    let cursor = old.firstChild;
    for (const [kept, child] of pairs) {
      if (kept && kept === cursor) cursor = cursor.nextSibling;
      else old.insertBefore(kept ?? child, cursor);
      if (kept) morph(kept, child);
    }
  }

  function show(html) {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    const focused = document.activeElement;
    skew = Number(fresh.documentElement.dataset.now) - Date.now();
    showTimes(fresh);
    for (const region of document.querySelectorAll("[data-live]")) {
      const replacement = fresh.getElementById(region.id);
      if (replacement) morph(region, replacement);
    }
    if (document.activeElement !== focused) focused.focus({ preventScroll: true }); // Its row moved.
    document.dispatchEvent(new Event("refreshed"));
  }

  let lastGood = Date.now();
  let lastTitle = document.title;

  function raise(problem) {
    if (!root.classList.contains("offline")) lastTitle = document.title;
    root.classList.toggle("offline", Boolean(problem));
    for (const alarm of document.querySelectorAll(".alarm")) {
      alarm.hidden = alarm.id !== problem;
      alarm.querySelector("time").dataset.at = (lastGood + skew) / 1000;
    }
    if (!problem) return;
    const icon = document.getElementById("favicon");
    icon.href = icon.dataset.offline;
    document.title = `Not live · ${lastTitle}`;
    showTimes(document);
  }

  let timer;
  let latest = 0;

  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    if (Date.now() - lastGood > 3 * HIDDEN_MS) root.classList.add("offline"); // The machine slept.
    let problem = "unreachable";
    let html;
    try {
      const headers = { "HX-Request": "true" }; // An ended session then answers 401, not with the sign-in form.
      const url = document.querySelector("main[data-live]") ? location.href : root.dataset.pulse;
      const response = await fetch(url, { headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (response.ok) [html, problem] = [await response.text(), null];
      else problem = { 401: "signed-out", 403: "forbidden", 404: "gone" }[response.status] ?? problem;
    } catch {
      // The alarm says so.
    }
    if (mine !== latest) return;
    timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : VISIBLE_MS);
    if (!problem) lastGood = Date.now();
    if (!problem && root.classList.contains("offline")) document.title = lastTitle;
    raise(problem);
    if (!problem) show(html);
  }

  showTimes(document);
  document.addEventListener("htmx:afterSwap", () => showTimes(document));
  setInterval(() => document.hidden || showTimes(document, "time[data-as]"), 1000);
  if (root.dataset.pulse) {
    timer = setTimeout(refresh, VISIBLE_MS);
    document.addEventListener("refresh", refresh);
    document.addEventListener("visibilitychange", () => document.hidden || refresh());
    addEventListener("pageshow", (event) => event.persisted && refresh());
  }
})();
