// Where a person writes to the model.

import { button, fill, form, h, textBox } from "./dom.js";

export function composer({ onSend, onStop }) {
  const text = textBox({ "aria-label": "Message" });
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: choose });
  const [chips, send] = [h("div.row.wrap"), h("button.pb-button.pb-primary", "Send")];
  const attach = button("Attach", () => chooser.click(), "pb-quiet");
  const [stop, model] = [button("Stop", onStop, "danger"), h("span.help.grow.clipped")];
  let files = [];

  function setFiles(next) {
    files = next;
    const without = (file) => () => (setFiles(files.filter((each) => each !== file)), text.focus());
    const chip = (file) =>
      button(`${file.name} ×`, without(file), "", { "aria-label": `Remove ${file.name}` });
    fill(chips, files.map(chip));
  }

  function choose() {
    setFiles([...files, ...chooser.files]);
    chooser.value = "";
  }

  function submit() {
    const draft = { text: text.value, files };
    if (!draft.text.trim()) return;
    text.value = "";
    setFiles([]);
    onSend(draft);
  }

  return {
    element: h(
      "div.composer",
      form(submit, chips, text, h("div.row", attach, chooser, model, stop, send)),
    ),
    focus: () => text.focus(),
    /** What was not sent is never lost. */
    giveBack(draft) {
      text.value = [draft.text, text.value].filter(Boolean).join("\n");
      setFiles([...(draft.files ?? []), ...files]);
    },
    setModel: (name) => (model.textContent = name),
    setRunning(isRunning) {
      if (!isRunning && document.activeElement === stop) text.focus();
      [stop.hidden, attach.disabled] = [!isRunning, isRunning];
      text.placeholder = isRunning
        ? "Steer it: it reads this before its next call"
        : "Write to the model";
    },
  };
}
