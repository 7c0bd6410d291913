// The tree as an indented list, which a screen reader can follow.

import { arrange, h } from "/static/dom.js";
import { flash, scrollTo } from "/static/desk/kit.js";

export function outlineOf(on) {
  const element = h("div.map-outline.dk-scroll", { tabindex: -1 });
  const rows = new Map();

  function row(node, chosen) {
    const made = () =>
      h("div", { role: "treeitem", onclick: () => on.choose(node.id), ondblclick: on.edit });
    if (!rows.has(node.id)) rows.set(node.id, made());
    const each = rows.get(node.id);
    if (each.textContent !== node.shown) each.textContent = node.shown;
    each.className = node.mark ?? "";
    each.style.marginLeft = `${node.depth * 20}px`;
    [each.ariaLevel, each.ariaSelected] = [node.depth + 1, node.id === chosen];
    return each;
  }

  function draw(tree, chosen) {
    for (const id of rows.keys()) if (!tree.has(id)) rows.delete(id);
    arrange(
      element,
      [...tree.values()].map((node) => row(node, chosen)),
    );
  }

  function box(id) {
    const [inner, outer] = [rows.get(id), element].map((each) => each.getBoundingClientRect());
    return {
      left: inner.left - outer.left,
      top: inner.top - outer.top,
      width: inner.width,
      height: inner.height,
    };
  }

  return {
    element,
    draw,
    box,
    reveal: (id) => scrollTo(rows.get(id)),
    light: (ids) => ids.forEach((id) => flash(rows.get(id))),
  };
}
