// A JSON object, as the form that its schema describes or as text. What is shown is what is sent.

import { button, h } from "./dom.js";
import { control } from "./fields.js";

export function editor(schema, title) {
  const fields = control(schema, { root: schema, path: [], budget: { left: 500 } });
  fields.input?.setAttribute("aria-label", title);
  const hasNone = fields.element.matches(".members:empty");
  const shown = hasNone ? h("p.help", "It takes none.") : fields.element;
  const text = h("textarea.code", { rows: 4, spellcheck: "false", hidden: true });
  text.setAttribute("aria-label", `${title} as JSON`);
  const toggle = button("JSON", flip, "pb-quiet", { "aria-pressed": "false" });
  const fromFields = () => fields.read() ?? "{}";
  let copied;

  function flip() {
    if (text.hidden) copy();
    text.hidden = !text.hidden;
    shown.hidden = !text.hidden;
    toggle.setAttribute("aria-pressed", !text.hidden);
  }

  /** Text that was edited stays, unless the form has changed since. */
  function copy() {
    try {
      if (fromFields() !== copied) text.value = copied = fromFields();
    } catch {
      // A field that is not JSON yet is reported when the form is sent.
    }
  }

  return {
    element: h("div.stack", h("div.row", h("h3.grow", title), toggle), shown, text),
    read: () => (text.hidden ? fromFields() : text.value),
  };
}
