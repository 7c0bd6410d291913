// A question bank: practising, and editing the questions.

import { button, fill, form, h } from "/static/dom.js";
import { adder, field, flash, itemField, itemList, onDraw, switcher } from "/static/desk/kit.js";
import { counted } from "/static/words.js";

const NEW = {
  prompt: "Question",
  answer: "Answer",
  choices: "Other choices, as a; b; c (optional)",
};
const split = (text = "") => [
  ...new Set(
    text
      .split(";")
      .map((each) => each.trim())
      .filter(Boolean),
  ),
];

export function open(body, copy) {
  const score = h("span.dk-quiet");
  const adding = adder(copy, NEW, "Add", ({ choices, ...given }) =>
    copy.act("add", {
      ...given,
      choices: choices ? [...new Set([...split(choices), given.answer])].sort() : [],
    }),
  );
  const panes = {
    practise: practice(copy),
    edit: h(
      "div.dk-pane",
      itemList(copy, "question", (id) => row(copy, id)),
      adding,
    ),
  };
  const modes = switcher({ practise: "Practise", edit: "Edit" }, (chosen) => {
    for (const [name, pane] of Object.entries(panes)) pane.hidden = name !== chosen;
  });
  body.append(h("div.dk-tools", modes.element, score), panes.practise, panes.edit);
  modes.select(copy.items.size ? "practise" : "edit");
  onDraw(copy, () => {
    const marks = [...copy.table("answers").values()].map((answer) => answer.correct);
    const count = (mark) => marks.filter((each) => each === mark).length;
    score.textContent = `${counted(copy.items.size, "question")} · ${count(true)} right · ${count(false)} wrong`;
  });
  copy.on("change", ({ action }) => {
    const isWriting = panes.edit.querySelector("[data-draft]:focus-within");
    if (action === "focusQuestion" && !isWriting) modes.select("practise");
  });
  return { focus: () => body.querySelector(".dk-pane:not([hidden]) input:not([hidden])")?.focus() };
}

function row(copy, id) {
  const [prompt, answer] = [
    itemField(copy, id, "prompt", "Question"),
    itemField(copy, id, "answer", "Answer"),
  ];
  const choices = field(copy, "Choices", (text, how) =>
    copy.act("edit", { id, choices: split(text) }, how),
  );
  const why = itemField(copy, id, "explanation", "Explanation", { most: 10_000 });
  [choices.placeholder, why.placeholder] = ["Choices, a; b; c", "Explanation"];
  function show(question) {
    prompt.show(question.prompt);
    answer.show(question.answer);
    choices.show(question.choices.join("; "));
    why.show(question.explanation);
  }
  return { parts: h("div.question-row", prompt, answer, choices, why), show };
}

/** The input is made once and only the person's own moves reset it, so no refresh loses an answer. */
function practice(copy) {
  const [place, prompt] = [h("p.dk-quiet"), h("h3")];
  const choices = h("div.question-choices", { role: "radiogroup", "aria-label": "Choices" });
  const input = h("input", {
    "aria-label": "Your answer",
    placeholder: "Your answer",
    maxlength: 10_000,
  });
  const verdict = h("p.question-verdict", { role: "status" });
  const turn = (by) => () => {
    const question = copy.ordered().at((at + by) % copy.items.size).id;
    copy.act("focusQuestion", { question }, { undoable: false });
  };
  const submit = () => answer("submit", input.value);
  const controls = [
    button("Previous", turn(-1)),
    button("Next", turn(1)),
    h("button.pb-button.pb-primary", "Check"),
  ];
  const sheet = form(
    submit,
    place,
    prompt,
    choices,
    input,
    verdict,
    h("div.question-controls", controls),
  );
  const none = h("p.dk-quiet.question-none", "No questions yet. Add some under Edit.");
  let [id, at, drawn] = [null, 0, ""];

  const answer = (action, text) =>
    copy.act(action, { id, text: text.toWellFormed() }, { undoable: false });
  input.addEventListener("input", () => answer("draft", input.value));

  function choice(text) {
    const onchange = () => answer("draft", (input.value = text));
    const radio = h("input", {
      type: "radio",
      name: "choice",
      checked: text === input.value,
      onchange,
    });
    return h("label", radio, text);
  }

  onDraw(copy, (changed) => {
    const all = copy.ordered();
    [sheet.hidden, none.hidden] = [!all.length, all.length > 0];
    if (!all.length) return;
    // A move from elsewhere can cross the first key, whose draft then moves it back.
    const isAnswering = document.activeElement === input && copy.isDirty();
    const current = isAnswering ? id : copy.table("state").get("place")?.current;
    at = Math.max(
      0,
      all.findIndex((each) => each.id === current),
    );
    const [question, given] = [all[at], copy.table("answers").get(all[at].id)];
    if (id !== question.id) input.value = given?.text ?? "";
    id = sheet.dataset.entity = question.id;
    [place.textContent, prompt.textContent] = [
      `Question ${at + 1} of ${all.length}`,
      question.prompt,
    ];
    input.hidden = question.choices.length > 0;
    if (drawn !== (drawn = JSON.stringify([id, question.choices])))
      fill(choices, question.choices.map(choice));
    const told = { true: "Right.", false: `Not quite. The answer is: ${question.answer}.` }[
      given?.correct
    ];
    verdict.textContent = told ? `${told} ${question.explanation}` : "";
    verdict.dataset.correct = given?.correct;
    if (changed.has(id)) flash(sheet);
  });
  sheet.className = "question-sheet";
  return h("div.dk-pane.dk-scroll", sheet, none);
}
