// The changes that wait for the person's yes or no.

import { arrange, button, h } from "/static/dom.js";
import { nameOf } from "/static/desk/copy.js";

const MOST_SHOWN = 200;

export function suggestions(copy) {
  const element = h("div.dk-suggestions");
  const cards = new Map();
  copy.on("change", ({ isReload }) => {
    const waiting = copy.table("suggestions");
    if (!waiting.size && !cards.size) return;
    const hadFocus = element.contains(document.activeElement);
    const gone = [...cards.keys()].filter((id) => !waiting.has(id));
    const isNews = !isReload && waiting.size > cards.size - gone.length;
    gone.forEach((id) => cards.delete(id));
    if (gone.length) dispatchEvent(new Event("suggestion-decided"));
    for (const [id, each] of waiting) if (!cards.has(id)) cards.set(id, card(copy, id, each));
    arrange(element, [...cards.values()]);
    const isTyping = element.closest(".dk")?.querySelector(":focus:read-write");
    if (isNews && !isTyping) element.scrollIntoView({ block: "nearest" });
    if (hadFocus && !element.contains(document.activeElement)) element.nextElementSibling.focus();
  });
  return element;
}

function card(copy, suggestion, { labels: given, edits }) {
  const labels = given.map((label) => copy.named(label));
  const decide = (action) => () => copy.act(action, { suggestion }, { undoable: false });
  const told = edits.filter((edit) => "at" in edit || edit.table === "items");
  const inOrder = told.toSorted((a, b) => (a.at ?? 0) - (b.at ?? 0));
  const more = told.length > MOST_SHOWN && h("p", `and ${told.length - MOST_SHOWN} more`);
  return h(
    "div.dk-suggestion",
    { role: "group", "aria-label": "Suggestion" },
    h(
      "div.dk-row",
      h("strong", "Suggestion"),
      h("span.dk-label", { title: labels.join("\n") }, labels.join(" · ")),
      button("Accept", decide("accept"), "pb-primary"),
      button("Dismiss", decide("dismiss")),
    ),
    h(
      "div.dk-diff",
      { tabindex: 0 },
      inOrder.slice(0, MOST_SHOWN).map((e) => hunk(copy, e)),
      more,
    ),
  );
}

function hunk(copy, edit) {
  if ("at" in edit) return h("p", edit.old && h("del", edit.old), edit.new && h("ins", edit.new));
  const [was, will] = [words(copy, edit.old, edit.new), words(copy, edit.new, edit.old)];
  const name = edit.old && edit.new && nameOf(edit.old);
  const named = name && !was.includes(name) && `${name}: `;
  return h("p", named, was && h("del", was), will && h("ins", will), !was && !will && "moved");
}

const isName = ([name, value]) => typeof value === "string" && name !== "parent";

/** The fields in which it differs from `other`. A reference to an item shows as that item's text. */
function words(copy, item, other) {
  const differs = ([name, value]) =>
    name !== "order" && JSON.stringify(value) !== JSON.stringify(other?.[name]);
  const shown = Object.entries(item ?? {}).filter(other ? differs : isName);
  const word = ([name, value]) =>
    isName([name, value]) ? value : `${name}: ${copy.items.get(value)?.text ?? value ?? "none"}`;
  return shown.map(word).filter(Boolean).join(" · ");
}
