// What apps' views are built from.

import { arrange, button, fill, form, h } from "/static/dom.js";

const FLASH_MS = 900;
const styles = new Set();

export function loadStyle(href) {
  if (!styles.has(href)) document.head.append(h("link", { rel: "stylesheet", href }));
  styles.add(href);
}

/** An app's `icon.svg`, in the colour of the text. With no app, the desk's own. */
export function icon(app) {
  const element = h("i.dk-icon");
  element.style.maskImage = `url(/static/${app ? `apps/${app}` : "desk"}/icon.svg)`;
  return element;
}

export const iconButton = (sign, label, onclick) =>
  button(sign, onclick, "pb-quiet.dk-sign", { "aria-label": label, title: label });

/** Call it before hiding things. What it returns moves the focus to `next()` if that lost it. */
export function guardFocus(element, next) {
  const had = element.contains(document.activeElement) && document.activeElement;
  return () => had && !had.checkVisibility() && next().focus();
}

export function notices() {
  const element = h("div.dk-notices");
  const clear = () => fill(element);
  const put = (...parts) =>
    fill(element, h("div.dk-notice", { role: "alert" }, parts, iconButton("✕", "Dismiss", clear)));
  function show({ message, hint }) {
    // A name such as a.csv keeps its case.
    const begun = message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
    const sentence = begun.replace(/\.?$/, ".");
    put(h("p", [sentence, hint].filter(Boolean).join(" ")));
  }
  function ask(message, label, action) {
    put(
      h("p", message),
      button(label, () => (clear(), action()), "danger"),
    );
    element.querySelector(".dk-sign").focus();
  }
  return { element, show, ask, clear };
}

/** Mark what the model changed. It is scrolled to unless the person is typing near it. */
export function flash(element) {
  const body = element.closest(".dk-body");
  if (body && !body.querySelector(":focus:read-write")) scrollTo(element);
  const light = h("i.dk-flash");
  element.append(light);
  setTimeout(() => light.remove(), FLASH_MS);
}

/** Within its own window only. */
export function scrollTo(element) {
  const pane = element.closest(".dk-scroll");
  const [box, frame] = [element.getBoundingClientRect(), pane?.getBoundingClientRect()];
  if (pane) pane.scrollTop += Math.min(box.top - frame.top, Math.max(0, box.bottom - frame.bottom));
}

/** Call `draw` now, and once a frame after changes, with the ids that the model changed. */
export function onDraw(copy, draw) {
  let waiting = null;
  function later(ids) {
    if (!waiting) {
      requestAnimationFrame(() => {
        const changed = waiting;
        waiting = null;
        draw(changed);
      });
    }
    waiting = new Set([...(waiting ?? []), ...ids]);
  }
  copy.on("change", (change) => later(change.source === "agent" ? change.entity_ids : []));
  copy.on("cue", (cue) => (cue.flash || cue.focus) && later(cue.flash ?? [cue.focus]));
  draw(new Set());
}

/**
 * Text that is saved on Enter or on leaving it, and put back on Escape. Until then it is a draft,
 * which `show` leaves alone. `save(value, {base})` resolves to whether it was saved.
 */
export function field(copy, label, save, { line = false, required = false, most = 2000 } = {}) {
  const element = h(line ? "input.dk-field" : "textarea.dk-field", { "aria-label": label });
  if (!line) element.rows = 1;
  element.maxLength = most;
  let [shown, base, sending] = ["", null, null];
  let isContested = false; // Then only Enter saves it, over what another tab did.
  const isDraft = () => element.hasAttribute("data-draft");

  function mark(isOn) {
    if (isOn && !isDraft()) base = copy.revision;
    if (!isOn && isContested) copy.emit("problem", null);
    isContested &&= isOn;
    element.toggleAttribute("data-draft", isOn);
    copy.report();
  }
  function cancel() {
    element.value = shown;
    mark(false);
  }
  async function commit() {
    const value = element.value.toWellFormed();
    if (!isDraft() || value === sending) return;
    if (required && !value.trim()) return cancel();
    sending = value;
    const isSaved = await save(value, { base });
    sending = null;
    if (isSaved) shown = value;
    else if (copy.refusal?.code === "edit_conflict") [base, isContested] = [copy.revision, true];
    if (isSaved && element.value.toWellFormed() === value) mark(false);
  }
  element.addEventListener("input", () => mark(true));
  element.addEventListener("blur", () => isContested || commit());
  element.addEventListener("keydown", (event) => {
    if (event.key === "Escape") cancel();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    commit();
  });
  element.show = (value) => {
    shown = value;
    if (!isDraft() && element.value !== value) element.value = value;
  };
  return element;
}

/** A form for a new item. `fields` is {name: label}, and `add` gets the values that are filled. */
export function adder(copy, fields, label, add) {
  const inputs = Object.entries(fields).map(([name, text]) =>
    h("input", {
      name,
      placeholder: text,
      "aria-label": text,
      autocomplete: "off",
      maxlength: 2000,
    }),
  );
  const mark = () => {
    element.toggleAttribute(
      "data-draft",
      inputs.some((input) => input.value),
    );
    copy.report();
  };
  async function submit() {
    const lacking = inputs.find(
      (input) => !input.value.trim() && !/optional/.test(input.placeholder),
    );
    if (lacking) return lacking.focus();
    const values = inputs.map((input) => input.value.toWellFormed());
    const given = inputs.map((input, at) => [input.name, values[at].trim()]).filter(([, v]) => v);
    const saving = add(Object.fromEntries(given));
    inputs.forEach((input) => (input.value = ""));
    inputs[0].focus();
    mark();
    if (!(await saving)) inputs.forEach((input, at) => (input.value ||= values[at]));
    mark();
  }
  const element = form(submit, inputs, h("button.pb-button", label));
  element.className = "dk-adder";
  element.addEventListener("input", mark);
  return element;
}

/**
 * The items in order, as rows that stay in place so that focus and drafts survive any change.
 * `makeRow(id)` gives {parts, show(item)}. Alt with an arrow moves a row.
 */
export function itemList(copy, noun, makeRow) {
  const element = h("ul.dk-items.dk-scroll", { "data-empty": `No ${noun}s yet.` });
  const rows = new Map();

  function create(id) {
    const made = makeRow(id);
    const remove = iconButton("✕", `Delete this ${noun}`, () => copy.act("remove", { id }));
    const onkeydown = (event) => {
      const by = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (by) (event.preventDefault(), copy.act("move", { id, by }));
    };
    return { ...made, element: h("li", { "data-entity": id, onkeydown }, made.parts, remove) };
  }

  onDraw(copy, (changed) => {
    const active = element.contains(document.activeElement) && document.activeElement;
    const isKept = (id) => copy.items.has(id) || rows.get(id).element.querySelector("[data-draft]");
    for (const id of rows.keys()) if (!isKept(id)) rows.delete(id);
    const shown = copy.ordered().map((item) => {
      if (!rows.has(item.id)) rows.set(item.id, create(item.id));
      rows.get(item.id).show(item);
      return rows.get(item.id).element;
    });
    const drafts = [...rows].filter(([id]) => !copy.items.has(id)).map(([, row]) => row.element);
    for (const row of drafts) shown.splice([...element.children].indexOf(row), 0, row);
    if (active) makeRoom(active.closest("li"), shown);
    arrange(element, shown);
    if (active && !active.isConnected) element.closest(".dk-body").focus();
    for (const id of [...changed].slice(-20)) if (rows.has(id)) flash(rows.get(id).element);
  });
  return element;
}

/** Move the others round this row, since moving the row itself would end the typing in it. */
function makeRoom(row, all) {
  const at = all.indexOf(row);
  const isBefore = (other) => other.compareDocumentPosition(row) & Node.DOCUMENT_POSITION_FOLLOWING;
  if (at >= 0)
    row.after(...all.slice(at + 1).filter((other) => other.isConnected && isBefore(other)));
}

/** A field that edits one part of an item. */
export const itemField = (copy, id, name, label, options = { required: true }) =>
  field(copy, label, (value, how) => copy.act("edit", { id, [name]: value }, how), options);

/** Buttons of which one is pressed. */
export function switcher(choices, choose) {
  const buttons = Object.entries(choices).map(([name, label]) =>
    button(label, () => select(name), "pb-quiet", { name }),
  );
  function select(name) {
    buttons.forEach((each) => (each.ariaPressed = each.name === name));
    choose(name);
  }
  return { element: h("div.dk-switcher", buttons), select };
}
