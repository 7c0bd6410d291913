// How the map looks, in the page's colours.

export const [HEIGHT, GAP, WIDEST] = [26, 44, 240];
export const BRANCHES = ["#14a394", "#e08a1e", "#4a8fe7", "#d9609b", "#6fa832", "#c4703f"];

export function style(element) {
  const css = getComputedStyle(element);
  const colour = (name) => css.getPropertyValue(`--${name}`).trim();
  const marked = (name, tone) => [
    [
      `node.${name}`,
      { "border-style": "dashed", "border-color": tone, "border-width": 2, color: tone },
    ],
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
