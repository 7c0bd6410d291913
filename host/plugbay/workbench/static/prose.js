// A model's Markdown, as far as it is safe: no HTML, and no link or image that could carry data out.

import { h } from "./dom.js";

const ITEM = /^ {0,8}(?:[-*]|\d{1,9}[.)]) /;
const HEADING = /^#{1,6} /;

export const prose = (text) =>
  text.split(/^```[^\n]*\n?/m).map((part, at) => {
    if (at % 2) return h("pre", { tabindex: 0 }, part.replace(/\n$/, ""));
    return part
      .split(/\n{2,}/)
      .map((block) => block.trim() && h("div", paragraph(block.replace(/^\n|\n$/g, ""))));
  });

function paragraph(block) {
  const lines = block.split("\n");
  if (lines.length > 1 && lines.every((line) => line.startsWith("|"))) return table(lines);
  return lines.map((line) => {
    if (HEADING.test(line)) return h("p.heading", inline(line.replace(HEADING, "")));
    const marker = ITEM.exec(line)?.[0];
    if (!marker) return h("p", inline(line));
    return h(
      "p.item",
      h("span", marker.replace(/[-*]/, "•")),
      h("span", inline(line.slice(marker.length))),
    );
  });
}

function table(lines) {
  const rows = lines
    .filter((line) => !/^[\s|:-]+$/.test(line))
    .map((line, at) => {
      const cells = line
        .trimEnd()
        .replace(/^\||\|$/g, "")
        .split("|");
      return h(
        "tr",
        cells.map((cell) => h(at ? "td" : "th", inline(cell.trim()))),
      );
    });
  return h("div.frame", { tabindex: 0 }, h("table", rows));
}

export const inline = (text) =>
  text.split(/(`[^`]{1,500}`|\*\*[^*]{1,500}\*\*)/).map((piece, at) => {
    if (at % 2 === 0) return piece;
    return piece[0] === "`" ? h("code", piece.slice(1, -1)) : h("strong", piece.slice(2, -2));
  });
