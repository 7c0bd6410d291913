// A to-do list.

import { h } from "/static/dom.js";
import { adder, itemField, itemList, onDraw } from "/static/desk/kit.js";

export function open(body, copy) {
  const count = h("span.dk-quiet");
  const adding = adder(copy, { text: "New task" }, "Add", (given) => copy.act("add", given));
  body.append(
    h("div.dk-tools", count),
    itemList(copy, "task", (id) => row(copy, id)),
    adding,
  );
  onDraw(copy, () => {
    const done = [...copy.items.values()].filter((task) => task.done).length;
    count.textContent = `${done} of ${copy.items.size} done`;
  });
  return { focus: () => adding.elements.text.focus() };
}

function row(copy, id) {
  const edit = (fields) => copy.act("edit", { id, ...fields });
  const done = h("input", { type: "checkbox", onchange: () => edit({ done: done.checked }) });
  const text = itemField(copy, id, "text", "Task");
  const due = h("input.dk-field.todo-due", {
    type: "date",
    "aria-label": "Due",
    max: "9999-12-31",
  });
  due.addEventListener("change", () => edit({ due: due.value || null }));

  function show(task) {
    [done.checked, done.ariaLabel] = [task.done, task.text];
    text.show(task.text);
    if (document.activeElement !== due) due.value = task.due ?? "";
    due.toggleAttribute("data-unset", !task.due);
  }
  return { parts: [done, text, due], show };
}
