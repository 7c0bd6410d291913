// The items of a conversation. Each has an `element`, and an `update` for when its item changes.

import { ask } from "./api.js";
import { badge, button, fill, folded, h } from "./dom.js";
import { progressBar } from "./progress.js";
import { prose } from "./prose.js";
import { documents, input, outcome, reverting, statusOf, waits } from "./receipt.js";
import { duration } from "./words.js";

export const itemView = (item, track) => (item.kind === "call" ? card(item, track) : said(item));

function said({ kind }) {
  const element = h(`div.said.${kind}`);
  let shown;
  function update({ text }) {
    if (shown !== (shown = text)) fill(element, kind === "assistant" ? prose(text) : text);
  }
  return { element, update };
}

/** It is decided in its window, where what it would change can be seen. */
function suggested(detail) {
  function show() {
    location.hash = "desk";
    dispatchEvent(new CustomEvent("show-suggestions", { detail }));
  }
  const told = h("span.help.grow", "It applies only if you accept it.");
  return h("div.row", told, button("Review it", show, "pb-primary"));
}

function card({ id, name }, track) {
  const [title, status, took] = [h("span.name.grow", name), h("span"), h("span.help")];
  const [inside, below, progress] = [h("div.receipt"), h("div.stack"), progressBar()];
  const details = folded([title, took, status], () => inside);
  const element = h(
    "div.call",
    { role: "group", "aria-label": name },
    details,
    progress.element,
    below,
  );
  let [state, drawn, asked] = ["", "", 0];

  function draw(call) {
    title.textContent = call.tool;
    took.textContent = duration(call.duration_ms);
    fill(status, statusOf(call));
    const isSuggesting = call.suggestion?.state === "waiting";
    if (isSuggesting) addEventListener("suggestion-decided", reload, { once: true });
    // Keep what is typed into a view.
    if (drawn === (drawn = `${call.status} ${call.step} ${call.suggestion?.state}`)) return;
    const hasProblem = call.error && call.status !== "pending";
    fill(inside, input(call, false)[0], outcome({ ...call, can_revert: false }));
    fill(
      below,
      hasProblem && h("p.help.brief", call.error.message),
      waits(call, draw),
      isSuggesting && suggested(call.suggestion.window),
      call.documents.total > 0 && documents(call, "documents"),
      reverting(call),
    );
  }

  const reload = () => ask("call.show", { track, call_id: id }).then(draw, () => {});

  /** What the loop refused, or answered by itself, has no receipt. */
  function drawAlone(item) {
    const isRefused = item.state === "ended";
    fill(status, badge(isRefused ? "failed" : item.state));
    fill(inside, h("pre", item.arguments), item.text && h("pre", item.text));
    fill(below, isRefused && h("p.help.brief", item.text));
  }

  async function update(item) {
    const isRunning = item.state === "running";
    const part = { done: item.fraction, total: item.fraction ? 1 : 0 };
    if (isRunning) progress.show({ message: item.text, ...part });
    else progress.hide();
    below.hidden = isRunning;
    if (state === (state = `${item.state} ${item.step}`)) return;
    const number = ++asked;
    if (isRunning && drawn) return fill(status, badge("running"));
    if (isRunning || item.state === "queued") return drawAlone({ ...item, text: "" });
    const call = await ask("call.show", { track, call_id: id }).catch(() => null);
    if (number === asked) return call ? draw(call) : drawAlone(item);
  }

  return { element, update };
}
