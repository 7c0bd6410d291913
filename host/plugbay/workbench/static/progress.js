// How far a running call is.

import { h } from "./dom.js";

export function progressBar() {
  const [bar, said] = [h("progress", { "aria-label": "Progress" }), h("span.help")];
  const element = h("div.progress", { hidden: true }, bar, said);
  function show({ done, total, message }) {
    element.hidden = false;
    said.textContent = message ?? "";
    if (total > 0) bar.value = done / total;
    else bar.removeAttribute("value");
  }
  return { element, show, hide: () => (element.hidden = true) };
}
