// One input, laid over the node whose text it holds. It comes back if that text is refused.

import { h } from "/static/dom.js";

export function nodeEditor(copy, leave) {
  const element = h("input.map-editor", {
    hidden: true,
    "aria-label": "Node text",
    maxlength: 2000,
  });
  let editing = null;

  function close() {
    const hadFocus = document.activeElement === element;
    [editing, element.hidden] = [null, true];
    element.toggleAttribute("data-draft", false);
    if (hadFocus) leave();
    copy.report();
  }

  function show(box, entity, text, save) {
    if (editing) return element.focus();
    editing = { box, entity, text, save, base: copy.revision };
    const room = element.parentElement.getBoundingClientRect();
    element.style.left = `${Math.max(4, Math.min(box.left, room.width - 244))}px`;
    element.style.top = `${Math.max(4, Math.min(box.top, room.height - 36))}px`;
    [element.value, element.hidden, element.dataset.entity] = [text, false, entity];
    element.focus();
    element.select();
  }

  async function commit() {
    const [was, text] = [editing, element.value.trim().toWellFormed()];
    if (!was) return;
    const saving = text && text !== was.text ? was.save(text, { base: was.base }) : true;
    close();
    if (await saving) return;
    show(was.box, was.entity, text, was.save);
    element.toggleAttribute("data-draft", true);
  }

  element.addEventListener(
    "input",
    () => (element.toggleAttribute("data-draft", true), copy.report()),
  );
  element.addEventListener("blur", () => document.hasFocus() && commit());
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) commit();
    if (event.key === "Escape") close();
  });
  return { element, open: show, isOpen: () => Boolean(editing) };
}
