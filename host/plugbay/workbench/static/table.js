// Records, a page at a time, so that a million cost no more than fifty.

import { attempt, button, fill, h } from "./dom.js";
import { count, counted } from "./words.js";

const ROWS = 50;

/** `load(start)` gives another page. With a Set as `picked`, each row has a box. */
export function records(first, load, { picked, actions } = {}) {
  const frame = h("div.frame", { tabindex: 0, role: "group", "aria-label": "Records" });
  const [said, trouble] = [h("span.help.grow", { "aria-live": "polite" }), h("div")];
  let page;
  const turn = attempt(trouble, async (start) => {
    if (start >= 0 && start < page.total) show(await load(start));
  });
  const last = Math.floor((first.total - 1) / ROWS) * ROWS;
  const pager = first.total > ROWS && [
    button("First", () => turn(0), "pb-quiet"),
    button("Previous", () => turn(page.start - ROWS), "pb-quiet"),
    button("Next", () => turn(page.start + ROWS), "pb-quiet"),
    button("Last", () => turn(last), "pb-quiet"),
  ];

  function show(next) {
    page = next;
    fill(frame, grid(page, picked));
    frame.scrollTop = 0;
    const span = `${count(page.start + 1)} to ${count(page.start + page.rows.length)} of `;
    const more = page.hidden_columns ? `, without ${counted(page.hidden_columns, "column")}` : "";
    said.textContent = (pager ? span : "") + counted(page.total, "record") + more;
  }

  show(first);
  return h("div.stack", frame, h("div.row.wrap.tight", said, pager, actions), trouble);
}

function grid({ columns, numeric, rows, start, total }, picked) {
  const cell = (tag) => (text, at) => h(numeric[at] ? `${tag}.number` : tag, text);
  const boxes = rows.map((_, at) => picked && box(start + at, picked));
  const all = picked && h("th.pick", everyBox(boxes, picked, total));
  const lines = rows.map((row, at) =>
    h("tr", picked && h("td.pick", boxes[at]), row.map(cell("td"))),
  );
  return h("table", h("thead", h("tr", all, columns.map(cell("th")))), h("tbody", lines));
}

function box(index, picked) {
  const onchange = ({ target }) => (target.checked ? picked.add(index) : picked.delete(index));
  const checked = picked.has(index);
  return h("input", { type: "checkbox", "aria-label": `Row ${index + 1}`, checked, onchange });
}

function everyBox(boxes, picked, total) {
  function onchange({ target }) {
    picked.clear();
    for (let index = 0; target.checked && index < total; index++) picked.add(index);
    for (const each of boxes) each.checked = target.checked;
  }
  const checked = total > 0 && picked.size === total;
  const label = `All ${counted(total, "row")}`;
  return h("input", { type: "checkbox", "aria-label": label, title: label, checked, onchange });
}
