// The tree as a map, drawn by Cytoscape. It is given only what is in sight, so size costs little.

import { h } from "/static/dom.js";
import { flash } from "/static/desk/kit.js";
import * as library from "/static/lib/cytoscape.js";
import { layOut } from "./layout.js";
import { BRANCHES, HEIGHT, style } from "./style.js";

const [cytoscape] = Object.values(library);
const [MARGIN, SMALLEST_FIT, FOLLOW_EVERY] = [16, 0.6, 5];
const OPTIONS = {
  layout: { name: "preset" },
  autoungrabify: true,
  autounselectify: true,
  boxSelectionEnabled: false,
  minZoom: 0.02,
  maxZoom: 2,
};

export function mapOf(on) {
  const element = h("div.map-canvas");
  const stage = h("div.map-stage", element);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const restyle = () => cy.style(style(element));
  let [cy, tree, size, chosen] = [];
  let [steps, isPlaced, middle] = [0, false, "root"];

  function start() {
    cy = cytoscape({ container: element, style: style(element), ...OPTIONS });
    cy.on("tap", "node", (event) => on.choose(event.target.id()));
    cy.on("dbltap", "node", () => on.edit());
    cy.on("dragpan scrollzoom pinchzoom", () => (isPlaced = true));
    cy.on("viewport", fillView);
    dark.addEventListener("change", restyle);
    new ResizeObserver(() => {
      if (cy.destroyed() || !element.clientHeight) return;
      cy.resize();
      if (!isPlaced && !on.isEditing()) fit(tree.has(middle) ? middle : "root");
      fillView();
    }).observe(element);
  }

  function draw(nodes, id) {
    if (!cy) start();
    [tree, chosen, size] = [nodes, id, layOut(nodes.get("root"))];
    fillView();
  }

  /** A node is wanted if it or its edge crosses the view, and then so are its ancestors. */
  function fillView() {
    const { y1, y2 } = cy.extent();
    const wanted = new Set();
    for (let node of tree.values()) {
      const from = tree.get(node.parent)?.y ?? node.y;
      if (Math.max(from, node.y) < y1 - HEIGHT || Math.min(from, node.y) > y2 + HEIGHT) continue;
      for (; node && !wanted.has(node.id); node = tree.get(node.parent)) wanted.add(node.id);
    }
    cy.batch(() => {
      cy.remove(cy.nodes().filter((node) => !wanted.has(node.id())));
      for (const node of tree.values()) if (wanted.has(node.id)) put(node);
    });
  }

  /** Only what differs is touched, since Cytoscape styles again whatever is. */
  function put({ id, parent, x, y, width, shown, branch, mark }) {
    const data = { label: shown, width, colour: BRANCHES[branch % BRANCHES.length] };
    const classes = [mark, id === chosen && "chosen", !parent && "root"].filter(Boolean);
    const look = JSON.stringify([data, classes, parent]);
    let drawn = cy.getElementById(id);
    if (drawn.empty()) drawn = cy.add({ data: { id, ...data }, position: { x, y } });
    if (drawn.position("x") !== x || drawn.position("y") !== y) drawn.position({ x, y });
    if (drawn.scratch("_look") === look) return;
    drawn.scratch("_look", look).data(data).classes(classes);
    cy.getElementById(`to ${id}`).remove();
    const edge = { id: `to ${id}`, source: parent, target: id, colour: data.colour };
    if (parent) cy.add({ data: edge, classes: mark });
  }

  function box(id) {
    const [{ x, y, width }, scale, pan] = [tree.get(id), cy.zoom(), cy.pan()];
    const corner = { left: (x - width / 2) * scale + pan.x, top: (y - HEIGHT / 2) * scale + pan.y };
    return { ...corner, width: width * scale, height: HEIGHT * scale };
  }

  function reveal(id) {
    const { left, top, width, height } = box(id);
    const shift = (at, span, room) => Math.max(MARGIN - at, Math.min(0, room - MARGIN - at - span));
    const by = { x: shift(left, width, cy.width()), y: shift(top, height, cy.height()) };
    middle = id;
    if (by.x || by.y) cy.panBy(by);
  }

  /** A large map stays readable, around `near`, unless the person asks for the whole of it. */
  function fit(near = "root", smallest = SMALLEST_FIT) {
    const [across, down] = [cy.width() - 2 * MARGIN, cy.height() - 2 * MARGIN];
    const whole = Math.min(1.1, across / size.width, down / size.height);
    const scale = whole < smallest ? 0.85 : Math.max(whole, OPTIONS.minZoom);
    const offset = (room, span, at) => {
      const spare = room - span * scale;
      return (
        MARGIN + (spare >= 0 ? spare / 2 : Math.min(0, Math.max(spare, room / 2 - at * scale)))
      );
    };
    const { x, y } = tree.get(near);
    [isPlaced, middle] = [!smallest, near];
    const pan = { x: offset(across, size.width, x), y: offset(down, size.height, y) };
    cy.viewport({ zoom: scale, pan });
  }

  function light(ids, mayMove) {
    if (mayMove && ids.length && steps++ % FOLLOW_EVERY === 0) reveal(ids.at(-1));
    for (const id of ids.filter((each) => cy.hasElementWithId(each))) {
      const spot = h("div.map-spot");
      Object.entries(box(id)).forEach(([name, value]) => (spot.style[name] = `${value}px`));
      stage.append(spot);
      flash(spot);
      setTimeout(() => spot.remove(), 900);
    }
  }

  function zoom(factor) {
    const centre = { x: cy.width() / 2, y: cy.height() / 2 };
    isPlaced = true;
    cy.zoom({ level: cy.zoom() * factor, renderedPosition: centre });
  }

  function destroy() {
    dark.removeEventListener("change", restyle);
    cy?.destroy();
  }
  return { element: stage, draw, box, reveal, fit, light, zoom, destroy };
}
