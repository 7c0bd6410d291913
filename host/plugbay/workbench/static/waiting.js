// The Waiting view, and its count in the bar: every call that needs a person, on either track.

import { ask, keepFresh } from "./api.js";
import { arrange, empty, fill, h, problem } from "./dom.js";
import { placeOf, receiptPanel } from "./receipt.js";

const SHOWN = 20;

export function waitingView(element, counter) {
  const [list, notice] = [h("div.stack.loose"), h("div")];
  const cards = new Map(); // One that is answered here stays, with its result, until the next visit.

  async function refresh() {
    const { calls, older } = await ask("journal", { status: "pending", limit: SHOWN });
    counter.hidden = !calls.length;
    counter.textContent = older ? `${SHOWN}+` : calls.length;
    if (element.hidden) return;
    for (const call of calls.reverse()) {
      const key = `${call.track} ${call.seq}`;
      const made = cards.get(key) ?? (await card(call));
      if (!cards.has(key)) cards.set(key, made);
    }
    await Promise.all([...cards.values()].map((each) => each.refresh()));
    arrange(
      list,
      [...cards.values()].map((each) => each.element),
    );
    const none = empty("Nothing waits for you", "Approvals, forms and tables appear here.");
    fill(notice, cards.size ? older && h("p.help", "More follow as you answer these.") : none);
  }

  fill(element, h("div.page", list, notice));
  keepFresh(refresh);
  return () => {
    for (const [key, each] of cards) if (each.isOver()) cards.delete(key);
    refresh().catch((error) => fill(notice, problem(error)));
  };
}

async function card(call) {
  const receipt = receiptPanel();
  receipt.show(await ask("call.show", placeOf(call)));
  return { ...receipt, element: h("div.card", receipt.element) };
}
