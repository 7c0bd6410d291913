// The nodes in reading order, with any waiting suggestions laid over them.

import { byOrder } from "/static/desk/copy.js";

/** A Map of {id, text, parent, depth, branch, children, mark}. `mark` is what a suggestion would do. */
export function readTree(copy) {
  const plain = () => new Map([...copy.items].map(([id, item]) => [id, { id, ...item }]));
  const nodes = plain();
  for (const { edits } of copy.table("suggestions").values())
    edits.forEach((e) => preview(nodes, e));
  const tree = walk(nodes);
  // Suggestions that are out of date may not make a tree any more.
  return tree.size === nodes.size ? tree : walk(plain());
}

function preview(nodes, { id, old, new: next }) {
  const node = nodes.get(id);
  if (!node) return;
  if (!next) return void (node.mark = "removed");
  if (next.text !== old.text) node.shown = `${node.text} → ${next.text}`;
  if (next.parent !== old.parent || next.order !== old.order) {
    Object.assign(node, { parent: next.parent, order: next.order });
  }
  node.mark = "changed";
}

function walk(nodes) {
  const children = Map.groupBy([...nodes.values()].sort(byOrder), (node) => node.parent);
  const tree = new Map();
  function visit(node, depth, branch) {
    tree.set(
      node.id,
      Object.assign(node, { depth, branch, children: children.get(node.id) ?? [] }),
    );
    node.shown ??= node.text;
    node.children.forEach((child, at) => visit(child, depth + 1, depth ? branch : at));
  }
  visit(nodes.get("root"), 0, 0);
  return tree;
}
