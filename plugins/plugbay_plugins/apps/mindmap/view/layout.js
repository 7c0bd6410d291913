// Where each node goes: leaves take a row each, and a parent sits level with its children's middle.

import { GAP, WIDEST } from "./style.js";

const [ROW, PADDING] = [34, 20];
const ruler = document.createElement("canvas").getContext("2d");
const widths = new Map();
ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;

function widthOf(text) {
  if (!widths.has(text)) widths.set(text, Math.min(WIDEST, ruler.measureText(text).width + 2));
  return widths.get(text) + PADDING;
}

/** Gives each node its `x`, `y` and `width`, and returns the size of the whole. */
export function layOut(root) {
  let [rows, right] = [0, 0];
  function place(node, left) {
    node.width = widthOf(node.shown);
    node.x = left + node.width / 2;
    right = Math.max(right, left + node.width);
    node.children.forEach((child) => place(child, left + node.width + GAP));
    const [first, last] = [node.children[0], node.children.at(-1)];
    node.y = first ? (first.y + last.y) / 2 : (rows++ + 0.5) * ROW;
  }
  place(root, 0);
  return { width: right, height: rows * ROW };
}
