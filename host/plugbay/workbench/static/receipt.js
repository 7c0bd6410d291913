// One call, as the journal has it.

import { ask, download } from "./api.js";
import { asking } from "./asking.js";
import { attempt, badge, button, fill, folded, h, problem } from "./dom.js";
import { records } from "./table.js";
import { bytes, count, duration, moment } from "./words.js";

const LISTS = { done: "Done", undone: "Not done", deleted: "Deleted", progress: "Progress" };

export const placeOf = ({ track, id, seq }) => ({ track, call_id: id, seq });

/** `show(call)` draws it. It keeps what is typed into a view, until the call moves on. */
export function receiptPanel({ withInput = false } = {}) {
  const element = h("article.receipt");
  let [shown, drawn] = [null, ""];
  const isOver = () => !["running", "pending"].includes(shown?.status);

  function show(call) {
    shown = call;
    if (drawn === (drawn = [call.track, call.id, call.time, call.status, call.step].join())) return;
    fill(element, heading(call), waits(call, show), outcome(call), input(call, withInput));
  }

  /** Another process may be running it, or may have answered it. */
  async function refresh() {
    const before = shown;
    const now = !isOver() && (await ask("call.show", { ...placeOf(shown), unless: shown.mark }));
    if (!now || before !== shown) return;
    const showsProgress =
      now.status === "running" && element.querySelector(".progress:not([hidden])");
    if (!showsProgress) show(now);
  }

  return { element, show, refresh, isOver };
}

export const waits = (call, onAnswered) =>
  call.status === "pending" && asking(call, placeOf(call), onAnswered);

const SUGGESTED = {
  waiting: ["suggestion waits", "pending"],
  accepted: ["suggestion accepted", "completed"],
  dismissed: ["suggestion dismissed", "cancelled"],
};

export function statusOf({ status, exit_code, suggestion }) {
  if (suggestion && status === "completed") return badge(...SUGGESTED[suggestion.state]);
  return exit_code ? badge(`exit code ${exit_code}`, "failed") : badge(status);
}

function heading(call) {
  const when = [duration(call.duration_ms), moment(call.time)].filter(Boolean).join(" · ");
  return h("header.row.wrap", h("h3.name", call.tool), statusOf(call), h("span.help.end", when));
}

export function outcome(call) {
  return [
    call.error && call.status !== "pending" && problem(call.error),
    part(call, "value", "Result", true),
    part(call, "stdout", "Output", true),
    part(call, "stderr", "Error output", true),
    call.records && folded("Records", () => recordsOf(call, "records", call.records), true),
    call.documents.total > 0 && folded("Documents", () => documents(call, "documents"), true),
    Object.entries(LISTS).map(([name, title]) => {
      const lines = call.lists[name];
      const content = () =>
        h(
          "ul",
          lines.map((line) => h("li", line)),
        );
      return lines.length > 0 && folded(title, content, name !== "progress");
    }),
    part(call, "traceback", "Traceback", true),
    part(call, "logs", "Logs", true),
    reverting(call),
  ];
}

export function input(call, isOpen) {
  const given = call.input_documents.total > 0;
  return [
    part(call, "arguments", "Arguments", isOpen),
    part(call, "stdin", "Stdin", false),
    call.has_input_records && folded("Input records", () => inputRecords(call)),
    given && folded("Input documents", () => documents(call, "input_documents"), isOpen),
    folded("About this call", () => facts(call), isOpen),
  ];
}

function part(call, name, title, isOpen) {
  if (!call.parts[name]) return null;
  const { text, size, is_cut } = call.parts[name];
  const rest = () => saving(call, { what: name }, `Download all ${bytes(size)}`);
  const note = () => h("div.row", h("span.help.grow", "This is only its start."), rest());
  const block = () => h("pre", { tabindex: 0, role: "group", "aria-label": title }, text);
  return folded(title, () => h("div.stack", block(), is_cut && note()), isOpen);
}

function saving(call, what, label, kind = "pb-quiet") {
  const trouble = h("div");
  const save = attempt(trouble, () => download({ ...placeOf(call), ...what }));
  return [button(label, save, kind), trouble];
}

function recordsOf(call, side, first) {
  const load = (start) => ask("call.records", { ...placeOf(call), side, start });
  return records(first, load, { actions: saving(call, { what: side }, "Download") });
}

function inputRecords(call) {
  const slot = h("div", h("p.help", "Reading…"));
  ask("call.records", { ...placeOf(call), side: "input_records", start: 0 }).then(
    (first) => fill(slot, recordsOf(call, "input_records", first)),
    (error) => fill(slot, problem(error)),
  );
  return slot;
}

export function documents(call, what) {
  const { total, shown } = call[what];
  const links = shown.map(({ index, name, size }) =>
    saving(call, { what, index }, [name, " ", h("span.help", bytes(size))], "document"),
  );
  const more = `and ${count(total - shown.length)} more, which \`plugbay journal show\` can save`;
  return h("div.row.wrap", links, total > shown.length && h("span.help", more));
}

export function reverting(call) {
  if (!call.can_revert) return null;
  const [slot, trouble] = [h("div"), h("div")];
  const revert = attempt(trouble, async () => {
    await ask("call.revert", placeOf(call));
    fill(slot, badge("reverted", "cancelled"));
  });
  return fill(slot, button("Revert", revert), trouble);
}

function facts(call) {
  const known = {
    Id: call.id,
    Track: call.track,
    Began: moment(call.time, true),
    Took: duration(call.duration_ms),
    Version: call.version,
    Conversation: call.conversation,
    Risk: call.risk,
    Approved: call.approved === null ? "" : call.approved ? "yes" : "no",
    Grants: call.grants.join(", "),
    Digest: call.digest,
  };
  const lines = Object.entries(known).filter(([, value]) => value);
  return h(
    "dl.summary",
    lines.map(([name, value]) => h("div.line", h("dt", name), h("dd", value))),
  );
}
