// The tree as a map, drawn by Cytoscape.

import { h } from "/static/dom.js";
import { flash } from "/static/desk/kit.js";
import * as library from "/static/lib/cytoscape.js";

const [cytoscape] = Object.values(library);
const [ROW, HEIGHT, GAP, WIDEST, PADDING] = [34, 26, 44, 240, 20];
const [SMALLEST_FIT, FOLLOW_EVERY] = [0.6, 5];
const BRANCHES = ["#14a394", "#e08a1e", "#4a8fe7", "#d9609b", "#6fa832", "#c4703f"];

export function mapOf(on) {
  const element = h("div.map-canvas");
  const stage = h("div.map-stage", element);
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const ruler = document.createElement("canvas").getContext("2d");
  const widths = new Map();
  let [cy, font, steps, isPlaced, middle] = [null, "", 0, false, "root"];
  const restyle = () => cy.style(style(element));

  function start() {
    font = getComputedStyle(element).fontFamily;
    cy = cytoscape({
      container: element,
      style: style(element),
      layout: { name: "preset" },
      autoungrabify: true,
      autounselectify: true,
      boxSelectionEnabled: false,
      minZoom: 0.05,
      maxZoom: 2,
    });
    cy.on("tap", "node", (event) => on.choose(event.target.id()));
    cy.on("dbltap", "node", () => on.edit());
    cy.on("dragpan scrollzoom pinchzoom", () => (isPlaced = true));
    dark.addEventListener("change", restyle);
    new ResizeObserver(() => {
      if (cy.destroyed() || !element.clientHeight) return;
      cy.resize();
      if (!isPlaced && !on.isEditing()) fit(cy.hasElementWithId(middle) ? middle : "root");
    }).observe(element);
  }

  function width(text) {
    ruler.font = `600 13px ${font}`;
    if (!widths.has(text)) widths.set(text, Math.min(WIDEST, ruler.measureText(text).width + 2));
    return widths.get(text) + PADDING;
  }

  /** Leaves take a row each, and a parent sits level with the middle of its children. */
  function place(node, left, rows, places) {
    const size = width(node.shown);
    const ys = node.children.map((child) => place(child, left + size + GAP, rows, places));
    const y = ys.length ? (ys[0] + ys.at(-1)) / 2 : rows.next++ * ROW;
    places.set(node.id, { x: left + size / 2, y });
    return y;
  }

  function draw(tree, chosen) {
    if (!cy) start();
    const places = new Map();
    place(tree.get("root"), 0, { next: 0 }, places);
    cy.batch(() => {
      cy.nodes().filter((node) => !tree.has(node.id())).remove();
      for (const node of tree.values()) put(node, places.get(node.id), node.id === chosen);
    });
  }

  /** Only what differs is touched, since Cytoscape styles again whatever is. */
  function put(node, position, isChosen) {
    const colour = BRANCHES[node.branch % BRANCHES.length];
    const data = { label: node.shown, width: width(node.shown), colour };
    const classes = [node.mark, isChosen && "chosen", !node.depth && "root"].filter(Boolean);
    const look = JSON.stringify([data, classes, node.parent]);
    let drawn = cy.getElementById(node.id);
    if (drawn.empty()) drawn = cy.add({ data: { id: node.id, ...data }, position });
    const now = drawn.position();
    if (now.x !== position.x || now.y !== position.y) drawn.position(position);
    if (drawn.scratch("_look") === look) return;
    drawn.scratch("_look", look).data(data).classes(classes);
    cy.getElementById(`to ${node.id}`).remove();
    const edge = { id: `to ${node.id}`, source: node.parent, target: node.id, colour };
    if (node.parent) cy.add({ data: edge, classes: node.mark });
  }

  function box(id) {
    const { x1, y1, w, h: height } = cy.getElementById(id).renderedBoundingBox({ includeLabels: false });
    return { left: x1, top: y1, width: w, height };
  }

  function reveal(id) {
    middle = id;
    const { left, top, width: w, height } = box(id);
    const shift = (from, size, room) => Math.max(16 - from, Math.min(0, room - 16 - from - size));
    cy.panBy({ x: shift(left, w, cy.width()), y: shift(top, height, cy.height()) });
  }

  /** A large map stays readable, around `near`, unless the person asks for the whole of it. */
  function fit(near = "root", smallest = SMALLEST_FIT) {
    [isPlaced, middle] = [!smallest, near];
    cy.fit(undefined, 20);
    if (cy.zoom() > 1.1) cy.zoom(1.1), cy.center();
    else if (cy.zoom() < smallest) cy.zoom(0.85), cy.center(cy.getElementById(near));
  }

  function light(ids, mayMove) {
    if (mayMove && ids.length && steps++ % FOLLOW_EVERY === 0) reveal(ids.at(-1));
    for (const id of ids) {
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

function style(element) {
  const css = getComputedStyle(element);
  const colour = (name) => css.getPropertyValue(`--${name}`).trim();
  const marked = (name, tone) => [
    [`node.${name}`, { "border-style": "dashed", "border-color": tone, "border-width": 2, color: tone }],
    [`edge.${name}`, { "line-style": "dashed", "line-color": tone }],
  ];
  const node = {
    shape: "round-rectangle",
    width: "data(width)",
    height: HEIGHT,
    label: "data(label)",
    color: colour("ink"),
    "font-family": css.fontFamily.replaceAll('"', ""),
    "font-size": 13,
    "min-zoomed-font-size": 5,
    "text-valign": "center",
    "text-wrap": "ellipsis",
    "text-max-width": WIDEST,
    "background-color": "data(colour)",
    "background-opacity": 0.13,
    "border-width": 1,
    "border-color": "data(colour)",
    "overlay-opacity": 0,
  };
  const edge = {
    width: 1.5,
    "line-color": "data(colour)",
    "curve-style": "round-taxi",
    "taxi-direction": "rightward",
    "taxi-turn": GAP / 2,
    "taxi-radius": 10,
    events: "no",
  };
  const root = { "background-color": colour("accent"), "background-opacity": 1, "border-width": 0 };
  return [
    ["node", node],
    ["edge", edge],
    ["node.root", { ...root, color: colour("accent-ink"), "font-weight": 600 }],
    ...marked("removed", colour("bad")),
    ...marked("changed", colour("warn")),
    ["node.removed, node.changed", { "background-opacity": 0 }],
    ["node.chosen", { "outline-width": 2, "outline-offset": 2, "outline-color": colour("ink") }],
  ].map(([selector, rules]) => ({ selector, style: rules }));
}
