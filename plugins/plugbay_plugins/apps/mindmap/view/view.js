// A mind map, as a map or an outline. The same keys and buttons work on both.

import { button, h } from "/static/dom.js";
import { iconButton, onDraw, switcher } from "/static/desk/kit.js";
import { nodeEditor } from "./editor.js";
import { mapOf } from "./map.js";
import { outlineOf } from "./outline.js";
import { readTree } from "./tree.js";

const KEYS = "Arrows select · Enter renames · A adds a child, S a sibling · Alt+arrows move";

export function open(body, copy) {
  const on = {
    choose: (id) => (choose(id), surface.focus()),
    edit: () => rename(),
    isEditing: () => editor.isOpen(),
  };
  const views = { map: mapOf(on), outline: outlineOf(on) };
  const editor = nodeEditor(copy, () => surface.focus());
  const spoken = h("span.map-spoken", { role: "status" });
  const surface = h("div.map-surface", {
    tabindex: 0,
    "aria-label": `Mind map. ${KEYS}`,
    onkeydown,
  });
  let [view, tree, chosen, latest] = [views.map, readTree(copy), "root", null];
  const node = () => tree.get(chosen);
  const siblings = () => tree.get(node().parent)?.children ?? [node()];
  const beside = (by) => siblings()[siblings().indexOf(node()) + by];

  function draw(changed = []) {
    const was = node();
    tree = readTree(copy);
    if (!tree.has(chosen)) chosen = tree.has(was?.parent) ? was.parent : "root";
    view.draw(tree, chosen);
    const lit = [...changed].filter((id) => tree.has(id)).slice(-20);
    view.light(lit, !editor.isOpen());
    latest = lit.at(-1) ?? latest;
  }

  function choose(id) {
    if (!id || !copy.items.has(id)) return;
    chosen = id;
    draw();
    view.reveal(id);
    spoken.textContent = `${node().text}, level ${node().depth + 1}`;
  }

  function rename() {
    const id = chosen;
    view.reveal(id);
    editor.open(view.box(id), id, node().text, (text, how) =>
      copy.act("update_node", { id, text }, how),
    );
  }

  function add(parent, index) {
    const [id, from] = [crypto.randomUUID().slice(0, 8), view.box(chosen)];
    const box = {
      ...from,
      left: from.left + (parent === chosen) * 24,
      top: from.top + from.height + 2,
    };
    editor.open(box, parent, "", async (text, how) => {
      const isSaved = await copy.act("add_node", { id, parent, text, index }, how);
      if (isSaved) choose(id);
      return isSaved;
    });
  }

  const move = (parent, index) => parent && copy.act("move_node", { id: chosen, parent, index });
  const commands = {
    a: () => add(chosen),
    s: () => (node().parent ? add(node().parent, siblings().indexOf(node()) + 1) : add(chosen)),
    Enter: rename,
    F2: rename,
    Delete: () => copy.act("delete_node", { id: chosen }),
    ArrowLeft: () => choose(node().parent),
    ArrowRight: () => choose(node().children[0]?.id),
    ArrowUp: () => step(-1),
    ArrowDown: () => step(1),
    "Alt+ArrowUp": () => copy.act("shift", { id: chosen, by: -1 }),
    "Alt+ArrowDown": () => copy.act("shift", { id: chosen, by: 1 }),
    "Alt+ArrowRight": () => move(beside(-1)?.id),
    "Alt+ArrowLeft": () => move(tree.get(node().parent)?.parent),
    "+": () => view.zoom?.(1.25),
    "-": () => view.zoom?.(0.8),
  };

  function step(by) {
    const isPeer = (each) => view === views.outline || each.depth === node().depth;
    const peers = [...tree.values()].filter(isPeer);
    choose(peers[peers.indexOf(node()) + by]?.id);
  }

  function onkeydown(event) {
    const command = commands[(event.altKey ? "Alt+" : "") + event.key];
    if (!command || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    draw(); // A change may be waiting for its frame.
    command();
  }

  const modes = switcher({ map: "Map", outline: "Outline" }, (name) => {
    view = views[name];
    surface.role = name === "map" ? "application" : "tree";
    surface.replaceChildren(view.element);
    draw();
  });
  const tool = (label, key) => button(label, commands[key], "pb-quiet");
  const tools = [tool("Add child", "a"), tool("Rename", "Enter"), tool("Remove", "Delete")];
  const fit = iconButton("⊡", "Show the whole map", () => view.fit?.("root", 0));
  body.append(
    h("div.dk-tools", modes.element, h("span.dk-quiet"), tools, fit),
    h("div.map-area", surface, editor.element, spoken),
    h("p.map-keys.dk-quiet", KEYS),
  );
  modes.select("map");
  onDraw(copy, draw);
  copy.on("cue", (cue) => (cue.view ? modes.select(cue.view) : choose(cue.focus)));
  copy.on("presence", (presence) => {
    if (!/^(done|aborted)/.test(presence?.status) || editor.isOpen()) return;
    requestAnimationFrame(() => {
      if (tree.has(latest)) view.fit?.(latest);
      latest = null;
    });
  });
  return { focus: () => surface.focus(), destroy: views.map.destroy };
}
