// One input, laid over the node whose text it holds. It comes back if that text is refused.

import { h } from "/static/dom.js";

export function nodeEditor(copy, leave) {
  const element = h("input.map-editor", {
    hidden: true,
    "aria-label": "Node text",
    maxlength: 2000,
  });
  let editing = null;
  const refused = []; // They wait while another node has the input.

  function close() {
    const hadFocus = document.activeElement === element;
    [editing, element.hidden] = [null, true];
    element.toggleAttribute("data-draft", false);
    if (hadFocus) leave();
    if (refused.length) bringBack();
    copy.report();
  }

  function bringBack() {
    const { box, entity, text, save, typed, problem } = refused.shift();
    show(box, entity, text, save);
    [element.value, editing.isRefused] = [typed, true];
    element.toggleAttribute("data-draft", true);
    copy.emit("problem", problem);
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
    refused.push({ ...was, typed: text, problem: copy.refusal });
    if (!editing) bringBack();
    copy.report();
  }

  element.addEventListener(
    "input",
    () => (element.toggleAttribute("data-draft", true), copy.report()),
  );
  element.addEventListener("blur", () => document.hasFocus() && !editing?.isRefused && commit());
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) commit();
    if (event.key === "Escape") (copy.emit("problem", null), close());
  });
  return { element, open: show, isOpen: () => Boolean(editing) };
}
