// The Journal view: the newest calls, kept fresh, and one of them in full.

import { ask, keepFresh } from "./api.js";
import { arrange, button, empty, fill, h, problem, select, withArrows } from "./dom.js";
import { placeOf, receiptPanel, statusOf } from "./receipt.js";
import { duration, moment } from "./words.js";

const STATUSES = ["completed", "failed", "cancelled", "partial", "unknown", "pending", "running"];
const keyOf = (call) => `${call.track} ${call.seq}`;
const any = (what, values) => [["", what], ...values.map((value) => [value])];

export function journalView(element) {
  const filters = {
    track: select(any("Both tracks", ["local", "cloud"]), { "aria-label": "Track" }),
    package: select(any("Every package", []), { "aria-label": "Package" }),
    status: select(any("Any status", STATUSES), { "aria-label": "Status" }),
  };
  const [notice, live] = [h("div"), h("span.live.end")];
  const detail = detailPane(() => list.deselect());
  const list = callList(detail);
  const newer = button("Newer", () => turn(trail.slice(0, -1)));
  const older = button("Older", () => next && turn([...trail, next]));
  let [trail, next, asked] = [[], null, 0]; // `trail` has where each later page begins.

  async function refresh() {
    const chosen = Object.entries(filters).map(([name, { value }]) => [name, value || undefined]);
    const number = ++asked;
    const page = await ask("journal", { ...Object.fromEntries(chosen), before: trail.at(-1) });
    if (number !== asked) return;
    next = page.older;
    list.show(page.calls);
    offer(
      filters.package,
      page.calls.map((call) => call.tool.slice(0, Math.max(call.tool.indexOf("/"), 0))),
    );
    const isFiltered = chosen.some(([, value]) => value);
    fill(notice, !page.calls.length && empty(isFiltered ? "No call matches" : "No calls yet"));
    live.textContent = trail.length ? `Page ${trail.length + 1}` : "Live";
    live.classList.toggle("on", !trail.length);
    [newer.ariaDisabled, older.ariaDisabled] = [!trail.length, !next];
    list.element.ariaBusy = false;
  }

  function turn(to) {
    [trail, next, list.element.ariaBusy] = [to, null, true];
    refresh().catch((error) => fill(notice, problem(error)));
  }

  const bar = h(
    "div.toolbar",
    { onchange: () => turn([]) },
    Object.values(filters),
    live,
    newer,
    older,
  );
  fill(
    element,
    h("div.journal", bar, h("div.panes", h("div.calls", list.element, notice), detail.element)),
  );
  keepFresh(async () => element.hidden || list.element.ariaBusy === "true" || refresh());
  return async () => {
    turn(trail);
    const shelf = await ask("shelf").catch(() => ({}));
    offer(
      filters.package,
      Object.values(shelf)
        .flat()
        .map((each) => each.name),
    );
  };
}

/** A package that was removed is still in the journal, so its name is offered once it is seen. */
function offer(filter, names) {
  for (const name of new Set(names)) {
    const options = [...filter.options];
    if (options.some(({ value }) => value === name)) continue;
    filter.add(
      h("option", { value: name }, name),
      options.find(({ value }) => value > name),
    );
  }
}

function callList(detail) {
  const body = withArrows(h("tbody"), "button");
  const titles = ["Time", "Tool", "Status", "Track"].map((title) => h("th", title));
  const element = h("table", h("thead", h("tr", titles, h("th.number", "Took"))), body);
  let [rows, selected] = [new Map(), null];

  function choose(call) {
    selected = call && keyOf(call);
    for (const [key, row] of rows) row.element.ariaCurrent = key === selected ? "true" : null;
    if (call) detail.open(call);
  }

  function show(calls) {
    rows = new Map(calls.map((c) => [keyOf(c), rows.get(keyOf(c)) ?? callRow(c, choose)]));
    for (const call of calls) {
      const { element: row, update } = rows.get(keyOf(call));
      row.ariaCurrent = keyOf(call) === selected ? "true" : null;
      update(call);
    }
    arrange(
      body,
      [...rows.values()].map((row) => row.element),
    );
    detail.refresh();
  }

  function deselect() {
    (rows.get(selected)?.element ?? body).querySelector("button")?.focus();
    choose(null);
  }

  return { element, show, deselect };
}

function callRow(call, choose) {
  const [status, took] = [h("td"), h("td.number.muted")];
  const element = h(
    "tr",
    { onclick: () => choose(call) },
    h("td.muted", moment(call.time)),
    h("td.tool", h("button.name", { type: "button" }, call.tool)),
    status,
    h("td.muted", call.track),
    took,
  );
  function update(now) {
    const shown = statusOf(now);
    if (status.textContent !== shown.textContent) fill(status, shown);
    status.title = now.error ?? "";
    took.textContent = duration(now.duration_ms);
  }
  return { element, update };
}

function detailPane(onClose) {
  const [receipt, trouble] = [receiptPanel({ withInput: true }), h("div")];
  const onkeydown = ({ key }) => key === "Escape" && close();
  const attributes = { hidden: true, tabindex: -1, "aria-label": "Call", onkeydown };
  const closing = h("div.row", button("Close", close, "pb-quiet.end"));
  const element = h("section.inspector", attributes, closing, trouble, receipt.element);
  let opened;

  function close() {
    element.hidden = true;
    onClose();
  }

  async function open(line) {
    [opened, element.hidden] = [line, false];
    element.focus();
    const call = await ask("call.show", placeOf(line)).catch((error) => ({ failure: error }));
    if (opened !== line) return;
    fill(trouble, call.failure && problem(call.failure));
    receipt.element.hidden = Boolean(call.failure);
    if (!call.failure) receipt.show(call);
  }

  return { element, open, refresh: () => element.hidden || receipt.refresh().catch(() => {}) };
}
