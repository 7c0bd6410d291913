// A call that waits for a person: an approval, a form or a table.

import { ask, download } from "./api.js";
import { attempt, button, form, h } from "./dom.js";
import { editor } from "./form.js";
import { progressBar } from "./progress.js";
import { records } from "./table.js";
import { bytes } from "./words.js";

const COLOURED_LINES = 3000;
const TONES = { "+": "added", "-": "removed", "@": "hunk" };

/** `onAnswered` gets the call as it is afterwards. */
export function asking(call, where, onAnswered) {
  const [trouble, progress] = [h("div"), progressBar()];
  const answer = attempt(trouble, async (read) => {
    const params = { track: call.track, call_id: call.id, step: call.step, answer: read() };
    progress.show({});
    const hear = (name, report) => name === "progress" && progress.show(report);
    onAnswered(await ask("answer", params, hear).finally(progress.hide));
  });
  const cancel = attempt(trouble, async () => {
    await ask("cancel", { track: call.track, call_id: call.id });
    onAnswered(await ask("call.show", where));
  });
  const leave = button("Cancel the call", cancel, "pb-quiet");
  const kind = { form: formView, table: tableView }[call.view?.kind] ?? approval;
  const body = kind({ call, where, answer, leave, trouble });
  return h(
    "div.asking",
    { role: "group", "aria-label": "Waits for you" },
    body,
    progress.element,
    trouble,
  );
}

function approval({ call, where, answer, trouble }) {
  const { text, size, is_cut } = call.parts.summary;
  const decide = (approved) => () =>
    answer(() => JSON.stringify({ approved, digest: call.digest }));
  const whole = attempt(trouble, () => download({ ...where, what: "summary" }));
  const cut = `NOT SHOWN: the rest of its ${bytes(size)}, which may hold a change or a script.`;
  return [
    h("h3", "Approve this call?"),
    summary(text),
    is_cut && h("div.problem", h("p", cut), button("Download all of it", whole)),
    h("div.row", button("Approve", decide(true), "pb-primary"), button("Deny", decide(false))),
  ];
}

/** The host indents all but its own headings, so nothing in a call can pose as one. */
function summary(text) {
  const parts = text.split(/^(\S[^\n]*):\n/m).slice(1);
  const list = h("dl.summary");
  for (let at = 0; at < parts.length; at += 2) {
    const [name, body] = [parts[at], parts[at + 1].replace(/(^|\n) {2}/g, "$1").replace(/\n$/, "")];
    const isLine = ["Tool", "For", "Grants", "Digest"].includes(name);
    const block = h("pre", { tabindex: 0 }, name === "Change" ? diff(body) : body);
    list.append(
      h(
        isLine ? "div.line" : "div",
        h("dt", name),
        h(name === "Digest" ? "dd.help" : "dd", isLine ? body : block),
      ),
    );
  }
  return list;
}

function diff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  const coloured = lines.slice(0, COLOURED_LINES).map((line) => {
    const tone = /^(\+\+\+|---) /.test(line) ? "hunk" : (TONES[line[0]] ?? "same");
    return h(`span.diff.${tone}`, `${line}\n`);
  });
  return [coloured, lines.slice(COLOURED_LINES).join("\n")];
}

function formView({ call, answer, leave }) {
  const fields = editor(call.view.schema, call.view.title);
  const submit = h("button.pb-button.pb-primary", "Answer");
  return form(() => answer(fields.read), fields.element, h("div.row", submit, leave));
}

function tableView({ call, where, answer, leave }) {
  const picked = new Set();
  const load = (start) => ask("call.records", { ...where, side: "view", start });
  const actions = call.view.actions.map(({ value, label }) => {
    const read = () => JSON.stringify({ action: value, rows: [...picked].sort((a, b) => a - b) });
    return button(label, () => answer(read));
  });
  return [
    h("h3", call.view.title),
    records(call.view.table, load, { picked }),
    h("div.row.wrap", actions, leave),
  ];
}
