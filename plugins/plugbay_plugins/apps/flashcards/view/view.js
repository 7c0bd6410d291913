// A deck of cards, and its review.

import { button, h } from "/static/dom.js";
import { adder, guardFocus, itemField, itemList, onDraw } from "/static/desk/kit.js";
import { counted } from "/static/words.js";

const RATINGS = ["again", "hard", "good", "easy"];
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export function open(body, copy) {
  const count = h("span.dk-quiet");
  const start = button("Review", () => copy.act("startReview"), "pb-primary");
  const end = button("End review", () => copy.act("endReview"));
  const adding = adder(copy, { front: "Front", back: "Back" }, "Add", (given) =>
    copy.act("add", given),
  );
  const deck = h(
    "div.dk-pane",
    itemList(copy, "card", (id) => row(copy, id)),
    adding,
  );
  const review = reviewer(copy);
  body.append(h("div.dk-tools", count, start, end), deck, review.element);

  function draw() {
    const state = copy.table("state").get("review");
    const due = [...copy.items.keys()].filter((id) => dueIn(copy, id) <= 0).length;
    const refocus = guardFocus(body, first);
    count.textContent = state
      ? `Card ${state.position + 1} of ${state.queue.length}`
      : `${counted(copy.items.size, "card")} · ${due} due`;
    // A card that is being written stays in sight, even if the model starts a review.
    deck.classList.toggle("card-drafts", Boolean(state));
    deck.hidden = Boolean(state) && !deck.querySelector("[data-draft]");
    [start.hidden, start.disabled, end.hidden, review.element.hidden] = [
      !!state,
      !due,
      !state,
      !state,
    ];
    review.show(state);
    refocus();
  }

  const first = () => (deck.hidden ? review.element : adding.elements.front);
  const timer = setInterval(draw, 15_000);
  onDraw(copy, draw);
  return { focus: () => first().focus(), destroy: () => clearInterval(timer) };
}

const dueIn = (copy, id) =>
  (Date.parse(copy.table("memory").get(id)?.due ?? 0) - Date.now()) / 1000;

function span(seconds) {
  const [unit, size] = UNITS.find(([, each]) => seconds >= each) ?? UNITS.at(-1);
  return `${Math.max(1, Math.round(seconds / size))} ${unit}`;
}

function row(copy, id) {
  const [front, back] = [
    itemField(copy, id, "front", "Front"),
    itemField(copy, id, "back", "Back"),
  ];
  const due = h("span.dk-quiet.card-due");
  function show(card) {
    front.show(card.front);
    back.show(card.back);
    const wait = dueIn(copy, id);
    due.textContent = !copy.table("memory").has(id) ? "new" : wait > 0 ? span(wait) : "due";
  }
  return { parts: [front, back, due], show };
}

function reviewer(copy) {
  const [front, back] = [h("p.card-front"), h("p.card-back", { role: "status" })];
  const flip = button("Show the answer", turn, "pb-primary", { title: "Space" });
  const ratings = RATINGS.map((name, at) =>
    button([name[0].toUpperCase() + name.slice(1), h("small")], () => grade(name), "", {
      title: at + 1,
    }),
  );
  const grades = h("div.card-grades", ratings);
  const element = h("div.card-review", {
    tabindex: 0,
    role: "group",
    "aria-label": "Review",
    onkeydown,
  });
  element.append(h("div.card-face.dk-scroll", front, back), flip, grades);
  let [id, place] = [null, null];

  function turn() {
    element.focus();
    [back.textContent, flip.hidden, grades.hidden] = [copy.items.get(id).back, true, false];
    const label = (found) =>
      ratings.forEach((b, at) => (b.lastChild.textContent = span(found[RATINGS[at]])));
    copy.request("intervals", { id }).then(label, () => {});
  }

  function grade(rating) {
    element.focus();
    grades.hidden = true;
    copy.act("grade", { id, rating }).then((isSaved) => isSaved || (grades.hidden = false));
  }

  function onkeydown(event) {
    if (event.key === " " && !flip.hidden && event.target === element)
      (event.preventDefault(), turn());
    else if (RATINGS[event.key - 1] && !grades.hidden) grade(RATINGS[event.key - 1]);
  }

  /** A longer queue changes nothing of the card in hand. */
  function show(state) {
    const now = state ? `${state.position} ${state.queue[state.position]}` : null;
    if (place === (place = now) || !state) return;
    id = state.queue[state.position];
    [front.textContent, back.textContent] = [copy.items.get(id).front, ""];
    [flip.hidden, grades.hidden] = [false, true];
  }
  return { element, show };
}
