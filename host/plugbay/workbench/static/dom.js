// Building elements. A string always becomes a text node or an attribute, never markup.

export const isObject = (value) =>
  value != null && Object.getPrototypeOf(value) === Object.prototype;

/** `h("p.note", {title, onclick}, ...children)`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = isObject(children[0]) ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replace what is inside. If that takes the focus away, `element` gets it, to go on from there. */
export function fill(element, ...children) {
  const hadFocus = element.contains(document.activeElement);
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  if (hadFocus && !element.contains(document.activeElement)) {
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
  return element;
}

/** Make these the children, without moving one that stays: a move loses its focus. */
export function arrange(parent, elements) {
  const kept = new Set(elements);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const element of elements) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
}

let ids = 0;
export const newId = () => `pb-${++ids}`;

export const button = (label, onclick, kind = "", attributes = {}) =>
  h(`button.pb-button${kind && `.${kind}`}`, { type: "button", onclick, ...attributes }, label);

export const badge = (text, tone = text) => h("span.badge", { "data-tone": tone }, text);

export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value }, label ?? value)),
  );

export function labelled(label, control, help) {
  control.id ||= newId();
  return h("div.field", h("label", { for: control.id }, label), control, help && h("p.help", help));
}

export const empty = (title, ...more) =>
  h(
    "div.empty",
    h("h2", title),
    more.map((m) => h("p", m)),
  );

/** `content` is made when it is first opened. */
export function folded(title, content, isOpen = false) {
  const details = h("details", { open: isOpen }, h("summary", title));
  const load = () => details.open && details.children.length === 1 && details.append(content());
  details.addEventListener("toggle", load);
  load();
  return details;
}

export function problem({ code, message, hint }) {
  const named = typeof code === "string" && h("code", code);
  return h("div.problem", { role: "alert" }, h("p", named, message), hint && h("p.help", hint));
}

/** An action whose failure is shown in `slot`. It ignores a second press while it runs. */
export function attempt(slot, action) {
  let isBusy = false;
  return async (...given) => {
    if (isBusy) return;
    isBusy = true;
    fill(slot);
    try {
      await action(...given);
    } catch (error) {
      fill(slot, problem(error));
    } finally {
      isBusy = false;
    }
  };
}

export const form = (submit, ...children) =>
  h("form", { novalidate: true, onsubmit: (e) => (e.preventDefault(), submit()) }, children);

/** It grows with its text. Enter submits its form, and Shift+Enter begins a line. */
export function textBox(attributes = {}) {
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  return h("textarea", { rows: 1, onkeydown, ...attributes });
}

/** The arrow keys move among the links or buttons that `selector` finds. */
export function withArrows(element, selector) {
  element.addEventListener("keydown", (event) => {
    const all = [...element.querySelectorAll(selector)];
    const at = all.indexOf(document.activeElement);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    all[to]?.focus();
  });
  return element;
}
