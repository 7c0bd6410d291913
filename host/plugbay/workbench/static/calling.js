// Calling a tool, or running a skill's script, by hand.

import { ask, upload, uploadAll } from "./api.js";
import { attempt, badge, button, fill, folded, form, h } from "./dom.js";
import { labelled, newId, problem, select } from "./dom.js";
import { control } from "./fields.js";
import { editor } from "./form.js";
import { progressBar } from "./progress.js";
import { receiptPanel } from "./receipt.js";

const RISKS = { high: "pending", medium: "running", low: "cancelled" };
const TRACKS = ["local", "cloud"].map((name) => [name, `${name} track`]);
const TABLES = ".csv,.tsv,.xlsx,.json,.jsonl,.txt";

export const riskBadge = (tool) => badge(`${tool.risk} risk`, RISKS[tool.risk]);

export function toolPanel(tool) {
  const fields = editor(tool.input ?? true, "Arguments");
  const table = recordsField(tool.records);
  const documents = h("input", { type: "file", multiple: true });
  async function prepare(watching) {
    const params = { tool: tool.ref, arguments: fields.read() };
    const records_file = await table.upload(watching);
    return { ...params, records_file, uploads: await uploadAll(documents.files, watching) };
  }
  const files = h("div.columns", table.element, fileField("Documents", documents));
  const more = tool.records ? files : folded("Records and documents", () => files);
  return runner("call", "Call", prepare, [fields.element, more]);
}

function fileField(label, input, help) {
  const element = labelled(label, input, help);
  const clear = button("Clear", reset, "pb-quiet", { hidden: true });
  function reset() {
    [input.value, clear.hidden] = ["", true];
    input.focus();
  }
  input.addEventListener("change", () => (clear.hidden = !input.files.length));
  input.classList.add("grow");
  element.firstChild.after(h("div.row", input, clear));
  return element;
}

function recordsField(schema) {
  const file = h("input", { type: "file", accept: TABLES });
  const options = {
    sheet: h("input", { placeholder: "found by its columns" }),
    decimal: select([
      ["", "found in the file"],
      [".", "1234.5"],
      [",", "1234,5"],
    ]),
    dates: select([
      ["", "found in the file"],
      ["dmy", "day first"],
      ["mdy", "month first"],
    ]),
    encoding: h("input", { placeholder: "utf-8" }),
  };
  const controls = Object.entries(options).map(([name, input]) => labelled(name, input));
  const columns = Object.keys(schema?.properties ?? {}).join(", ");
  const help = `CSV, TSV, xlsx or JSON${columns && `, with ${columns}`}`;
  const reading = folded("How to read it", () => h("div.columns.small", controls));
  return {
    element: h("div.stack", fileField("Records", file, help), reading),
    async upload(watching) {
      if (!file.files.length) return undefined;
      const chosen = Object.entries(options).map(([name, { value }]) => [name, value || undefined]);
      return { upload: await upload(file.files[0], watching), ...Object.fromEntries(chosen) };
    },
  };
}

export function skillPanel(skill) {
  const slot = h("div.stack");
  ask("skill", { ref: skill.ref }).then(
    ({ instructions, scripts }) => {
      const text = folded("Instructions", () => h("pre", { tabindex: 0 }, instructions));
      fill(slot, text, scriptRunner(skill, scripts));
    },
    (error) => fill(slot, problem(error)),
  );
  return slot;
}

function scriptRunner(skill, scripts) {
  const known = h(
    "datalist",
    { id: newId() },
    scripts.map((value) => h("option", { value })),
  );
  const script = h("input", { list: known.id, value: scripts[0], autocomplete: "off" });
  const texts = { type: "array", items: { type: "string" } };
  const args = control(texts, { path: ["arguments"], budget: { left: 1 } });
  const [stdin, files] = [
    h("textarea.code", { rows: 1 }),
    h("input", { type: "file", multiple: true }),
  ];
  const prepare = async (watching) => ({
    skill: skill.ref,
    script: script.value,
    args: JSON.parse(args.read()),
    stdin: base64(stdin.value),
    uploads: await uploadAll(files.files, watching),
  });
  return runner("run", "Run", prepare, [
    labelled("Script", script),
    known,
    h(
      "div.field",
      h("label", "Arguments"),
      args.element,
      h("p.help", "One to a box. No shell reads them."),
    ),
    fileField("Files", files, "Copies of them are in its working folder."),
    labelled("Stdin", stdin),
  ]);
}

const base64 = (text) =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));

/** The host cannot cancel a call while it still reads its files, so this asks until it can. */
function cancellable(method, params, onEvent, signal) {
  const where = { track: params.track, call_id: crypto.randomUUID() };
  let asking;
  const cancel = () => ask("cancel", where).catch(() => {});
  signal.addEventListener("abort", () => {
    asking = setInterval(cancel, 200);
    cancel();
  });
  return ask(method, { ...params, ...where }, onEvent).finally(() => clearInterval(asking));
}

/** A form with its Call and Cancel buttons, then the progress, then the receipt. */
function runner(method, label, prepare, fields) {
  const [trouble, result, progress] = [h("div"), h("div"), progressBar()];
  const track = select(TRACKS, { "aria-label": "Track" });
  const submit = h("button.pb-button.pb-primary", label);
  const cancel = button("Cancel", () => stopping.abort(), "", { hidden: true });
  let stopping;

  async function perform() {
    const output = h("pre", { hidden: true });
    function hear(name, event) {
      if (name === "progress") return progress.show(event);
      output.hidden = false;
      output.append(event.text);
    }
    [stopping, cancel.hidden] = [new AbortController(), false];
    const params = await prepare({ onProgress: progress.show, signal: stopping.signal });
    fill(result, output);
    progress.show({});
    const receipt = receiptPanel();
    receipt.show(
      await cancellable(method, { ...params, track: track.value }, hear, stopping.signal),
    );
    fill(result, h("div.card", receipt.element)).scrollIntoView({ block: "nearest" });
  }

  function settle() {
    if (document.activeElement === cancel) submit.focus();
    cancel.hidden = true;
    progress.hide();
  }

  const run = attempt(trouble, () => perform().finally(settle));
  const actions = h("div.row", submit, track, cancel, progress.element);
  return h("div.stack.loose", h("div.card", form(run, fields, actions, trouble)), result);
}
