// The conversation on screen, which follows the host's list of items.

import { itemView } from "./cards.js";
import { arrange, fill, h } from "./dom.js";

const NEAR_THE_END = 60;

export function transcript() {
  const [above, list, below] = [h("div.stack"), h("div.items"), h("div.stack")];
  const content = h("div.content", above, list, below);
  const element = h("div.log", { role: "log", "aria-label": "Conversation", tabindex: 0 }, content);
  let [items, views, start, track] = [[], new Map(), 0, "local"];
  let [isFollowing, isDue] = [true, false];

  // Cards grow after they are added, so it follows their size and not their arrival.
  const follow = new ResizeObserver(
    () => isFollowing && (element.scrollTop = element.scrollHeight),
  );
  [content, element].forEach((each) => follow.observe(each));
  let lastTop = 0;
  element.addEventListener("scroll", () => {
    const isNear = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END;
    isFollowing = isNear || (isFollowing && element.scrollTop >= lastTop);
    lastTop = element.scrollTop;
  });
  element.addEventListener(
    "click",
    ({ target }) => target.closest("summary") && (isFollowing = false),
  );

  function draw() {
    isDue = false;
    const next = new Map();
    items.forEach((item, at) => {
      const key = item.id ?? `${item.kind} ${start + at}`;
      next.set(key, views.get(key) ?? itemView(item, track));
      next.get(key).update(item);
    });
    views = next;
    arrange(
      list,
      [...views.values()].map((view) => view.element),
    );
  }

  /** A stream comes in many more pieces than there are frames to show them in. */
  function drawSoon() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  return {
    element,
    reset(talk, before, after) {
      ({ items, start, track } = talk);
      fill(above, before);
      fill(below, after);
      draw();
    },
    put({ at, item }) {
      if (at >= start) items[at - start] = item;
      drawSoon();
    },
    append({ at, text }) {
      if (items[at - start]) items[at - start].text += text;
      drawSoon();
    },
    toTheEnd() {
      isFollowing = true;
      element.scrollTop = element.scrollHeight;
    },
  };
}
