// One text file. It is saved only over the bytes that were read, unless the person then insists.

import { button, h } from "/static/dom.js";
import { flash } from "/static/desk/kit.js";

export function fileEditor(copy, onClose) {
  const text = h("textarea.files-text", { "aria-label": "File", spellcheck: "false" });
  const name = h("span.dk-quiet");
  const back = button("Back", close, "pb-quiet");
  const save = button("Save", () => write(sha256), "pb-primary");
  const insist = button(
    "Save over it",
    () => read().then((now) => write(now.sha256), fail),
    "danger",
  );
  const element = h(
    "div.dk-pane",
    { hidden: true },
    h("div.dk-tools", back, name, insist, save),
    text,
  );
  const fail = (error) => copy.emit("problem", error);
  const read = () => copy.request("read", file);
  const isDraft = () => text.hasAttribute("data-draft");
  let [file, sha256] = [null, null];

  function mark(isOn) {
    text.toggleAttribute("data-draft", isOn);
    [save.ariaDisabled, back.textContent] = [!isOn, isOn ? "Discard" : "Back"];
    insist.hidden ||= !isOn;
    copy.report();
  }

  function show(found) {
    [text.value, text.readOnly, sha256] = [found.text, !found.writable, found.sha256];
    mark(false);
  }

  async function open(where) {
    file = where;
    show(await read());
    copy.emit("problem", null);
    [name.textContent, element.hidden] = [where.path, false];
    text.focus();
    text.setSelectionRange(0, 0);
  }

  async function write(over) {
    const written = text.value;
    try {
      sha256 = await copy.request("save", { ...file, text: written.toWellFormed(), sha256: over });
      mark(text.value !== written);
      copy.emit("problem", null);
    } catch (error) {
      insist.hidden = error.code !== "file_changed";
      fail(error);
    }
  }

  function close() {
    const hadFocus = element.contains(document.activeElement);
    mark(false);
    copy.emit("problem", null);
    [file, element.hidden] = [null, true];
    onClose(hadFocus);
  }

  const leave = () => element.hidden || isDraft() || close();

  async function changed({ handle, path }) {
    if (handle !== file?.handle || path !== file.path) return;
    const found = await read().catch(fail);
    if (isDraft())
      fail({
        code: "file_changed",
        message: `the model changed ${path}`,
        hint: "Your text is still here, unsaved.",
      });
    else if (found) (show(found), flash(element));
  }

  text.addEventListener("input", () => mark(true));
  text.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key !== "s") return;
    event.preventDefault();
    write(sha256);
  });
  return { element, open, changed, leave, focus: () => text.focus() };
}
