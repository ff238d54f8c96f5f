// The time window, and reading and dragging on charts. The window lives in the address, and the server draws it.
(() => {
  const on = (type, selector, handle) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    });

  // The window

  const LEAST_SECONDS = 30;
  const iso = (seconds) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");
  const addressWith = (query) => `${location.pathname}?${String(query).replaceAll("%3A", ":")}`;

  // A time that is typed into the address with no zone is the reader's, like every time on the page.
  const typed = new URLSearchParams(location.search);
  const zoneless = ["from", "to", "after", "before"].filter((name) => {
    const [, day, clock = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?$/.exec(typed.get(name)) ?? [];
    const at = new Date(`${day}T${clock}`);
    if (!day || Number.isNaN(at.getTime())) return false;
    typed.set(name, iso(at / 1000));
    return true;
  });
  if (zoneless.length) location.replace(addressWith(typed) + location.hash);

  function go(address) {
    history.pushState(null, "", address);
    changed();
  }

  function changed() {
    edited = false;
    hide();
    document.dispatchEvent(new Event("refresh"));
  }

  function show(from, to) {
    const query = new URLSearchParams(location.search);
    for (const name of ["range", "page"]) query.delete(name);
    query.set("from", iso(from));
    query.set("to", iso(to));
    go(addressWith(query));
  }

  let edited = false; // A refresh leaves alone what the reader is typing.

  function fillFields() {
    const form = document.getElementById("time-form");
    if (!form || edited) return;
    form.querySelector("[data-zone]").textContent = Intl.DateTimeFormat().resolvedOptions().timeZone;
    for (const name of ["from", "to"]) {
      const at = new Date(form.parentElement.dataset[name] * 1000);
      const local = Number.isNaN(at.getTime()) ? "" : iso(at / 1000 - at.getTimezoneOffset() * 60).slice(0, -1);
      if (!(local && form[name] === document.activeElement)) form[name].value = local;
      form[name].step = local ? 1 : 60; // An empty field does not ask for seconds.
      form[name].dataset.shown = form[name].value && `${form[name].value} ${at / 1000}`;
    }
  }

  // In the hour that repeats when the clocks go back, a field that was not touched keeps its own moment.
  function secondsIn(field) {
    const [shown, seconds] = (field.dataset.shown ?? "").split(" ");
    return shown === field.value ? Number(seconds) : new Date(field.value) / 1000;
  }

  on("input", "#time-form", (form) => {
    edited = true;
    form.to.setCustomValidity("");
  });
  on("submit", "#time-form", (form, event) => {
    event.preventDefault();
    const [from, to] = [secondsIn(form.from), secondsIn(form.to)];
    form.to.setCustomValidity(from < to ? "" : "Choose a time after From.");
    if (form.reportValidity()) show(from, to);
  });
  on("click", "a[data-window]", (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.href);
  });
  on("click", "[data-last-night]", () => {
    const [from, to] = [new Date(), new Date()];
    from.setDate(from.getDate() - 1);
    show(from.setHours(18, 0, 0, 0) / 1000, to.setHours(9, 0, 0, 0) / 1000);
  });
  addEventListener("popstate", () => document.getElementById("time-picker") && changed());

  // The cursor. It is outside the refreshed content, which would otherwise wipe it.

  const make = (tag, className, ...children) => {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  };
  const marks = make("div", "chart-marks");
  const tip = make("div", "chart-tip");
  tip.setAttribute("aria-live", "polite");
  document.body.append(marks, tip);
  const time = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

  let cursor; // The chart, the time pointed at, and the time at which a selection began.
  const parsed = new WeakMap();

  function read(element, name) {
    const text = element.dataset[name];
    if (parsed.get(element)?.text !== text) parsed.set(element, { text, value: JSON.parse(text) });
    return parsed.get(element).value;
  }

  const dataOf = (chart) => read(chart.closest("[data-chart]"), "chart");

  function hide() {
    cursor = undefined;
    marks.replaceChildren();
    tip.replaceChildren();
  }

  function describe({ chart, at, anchor }) {
    if (anchor !== undefined && anchor !== at) {
      return [make("b", "", time.formatRange(Math.min(at, anchor) * 1000, Math.max(at, anchor) * 1000))];
    }
    const { start, end, points, spans } = dataOf(chart);
    const index = points.findIndex(([from, to]) => from <= at && at < to);
    const [from, to] = points[index] ?? [at, at];
    const lines = [make("b", "", to - from > 60 ? time.formatRange(from * 1000, to * 1000) : time.format(from * 1000))];
    for (const [label, css, values] of read(chart, "values")) {
      if (values[index]) lines.push(make("span", "", make("i", `series ${css}`), `${label} `, make("b", "", values[index])));
    }
    if (lines.length === 1) lines.push(make("span", "muted", "No figures"));
    const near = (end - start) / 400;
    const held = spans.filter(([, since, until]) => since <= at + near && at - near <= until);
    for (const [label, kind] of [...new Map(held.map((span) => [span[3], span[0]]))].slice(0, 6)) {
      lines.push(make("span", "", make("i", `lane ${kind}`), label));
    }
    return lines;
  }

  function draw() {
    if (!cursor?.chart.isConnected) return hide();
    const { start, end } = dataOf(cursor.chart);
    const x = (box, at) => box.left + scrollX + (box.width * (Math.min(Math.max(at, start), end) - start)) / (end - start);
    const [from, to] = [cursor.at, cursor.anchor ?? cursor.at].sort((a, b) => a - b);
    marks.replaceChildren(
      ...[...document.querySelectorAll(".chart")].map((chart) => {
        const box = chart.getBoundingClientRect();
        const mark = make("div", "");
        const place = { left: x(box, from), top: box.top + scrollY, width: x(box, to) - x(box, from), height: box.height };
        for (const [name, pixels] of Object.entries(place)) mark.style[name] = `${pixels}px`;
        return mark;
      }),
    );
    const lines = describe(cursor);
    if (tip.textContent !== lines.map((line) => line.textContent).join("")) tip.replaceChildren(...lines);
    const box = cursor.chart.getBoundingClientRect();
    const right = scrollX + document.documentElement.clientWidth - tip.offsetWidth - 8;
    const below = box.bottom + tip.offsetHeight + 24 < innerHeight;
    tip.style.left = `${Math.max(scrollX + 8, Math.min(x(box, cursor.at) - tip.offsetWidth / 2, right))}px`;
    tip.style.top = `${scrollY + (below ? box.bottom + 22 : box.top - tip.offsetHeight - 22)}px`;
  }

  function timeAt(chart, event) {
    const { start, end } = dataOf(chart);
    const box = chart.getBoundingClientRect();
    return start + (end - start) * Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
  }

  function zoom({ at, anchor }) {
    const more = Math.max(0, LEAST_SECONDS - Math.abs(at - anchor)) / 2;
    show(Math.min(at, anchor) - more, Math.max(at, anchor) + more);
  }

  let pressedAt;
  on("pointerdown", ".chart", (chart, event) => {
    if (event.button) return;
    chart.setPointerCapture(event.pointerId);
    pressedAt = event.clientX;
    cursor = { chart, at: timeAt(chart, event), anchor: timeAt(chart, event) };
    draw();
  });
  on("pointermove", ".chart", (chart, event) => {
    cursor = { chart, at: timeAt(chart, event), anchor: pressedAt === undefined ? undefined : cursor?.anchor };
    draw();
  });
  on("pointerup", ".chart", (_, event) => {
    const dragged = Math.abs(event.clientX - pressedAt) > 5;
    pressedAt = undefined;
    if (cursor?.anchor === undefined) return;
    if (dragged) return zoom(cursor);
    cursor.anchor = undefined;
    draw();
  });
  on("pointercancel", ".chart", () => {
    pressedAt = undefined;
    hide();
  });
  on("pointerout", ".chart", (chart, event) => {
    if (event.pointerType === "mouse" && pressedAt === undefined && !chart.contains(event.relatedTarget)) hide();
  });
  on("focusout", ".chart", (chart) => cursor?.chart === chart && hide());

  on("keydown", ".chart", (chart, event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") return hide();
    if (event.key === "Enter" && cursor?.anchor !== undefined) return zoom(cursor);
    const { start, end, points } = dataOf(chart);
    const even = Array.from({ length: 61 }, (_, index) => start + ((end - start) * index) / 60);
    const stops = points.length ? points.map(([from]) => Math.max(from, start)) : even;
    const was = cursor?.chart === chart ? cursor.at : end;
    const [before, after] = [stops.filter((at) => at < was), stops.filter((at) => at > was)];
    const at = {
      ArrowLeft: before.at(-1) ?? was,
      ArrowRight: after[0] ?? stops.at(-1),
      PageUp: before.at(-10) ?? stops[0],
      PageDown: after[9] ?? stops.at(-1),
      Home: stops[0],
      End: stops.at(-1),
    }[event.key];
    if (at === undefined) return;
    event.preventDefault();
    cursor = { chart, at, anchor: event.shiftKey ? (cursor?.anchor ?? was) : undefined };
    draw();
  });

  fillFields();
  document.addEventListener("refreshed", () => {
    fillFields();
    if (cursor) draw();
  });
})();
