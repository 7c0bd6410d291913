// What the model is doing in a window, with the buttons that pause, stop and revert it.

import { button, h } from "/static/dom.js";
import { guardFocus, iconButton } from "/static/desk/kit.js";

const TITLES = {
  acting: "The model is working",
  pausedByUser: "Paused while you work",
  paused: "Paused",
  reviewing: "The model suggests",
  done: "The model finished",
  aborted: "Stopped early",
  accepted: "Suggestion accepted",
  dismissed: "Suggestion dismissed",
  reverted: "Reverted",
};
const LIVE = ["acting", "pausedByUser", "paused"];

export function strip(frame, steer) {
  const title = h("strong", { role: "status" });
  const label = h("span.dk-label");
  const count = h("span.dk-count");
  const pause = button("Pause", () => steer(presence.status === "paused" ? "resume" : "pause"));
  const stop = button("Stop", () => steer("stop"));
  const revert = button("Revert", () => steer("revert"));
  const dismiss = iconButton("✕", "Dismiss", () => steer("dismiss"));
  const element = h(
    "div.dk-strip",
    { hidden: true },
    title,
    label,
    count,
    pause,
    stop,
    revert,
    dismiss,
  );
  let presence = null;
  let expiry;

  function show(now) {
    const isLive = LIVE.includes(now?.status);
    const next = () => (element.checkVisibility() ? (isLive ? stop : dismiss) : frame.lastChild);
    const refocus = guardFocus(element, next);
    presence = now;
    clearTimeout(expiry);
    if (isLive) expiry = setTimeout(() => show(null), now.ttl_ms);
    if (isLive) frame.dataset.agent = now.status;
    else delete frame.dataset.agent;
    element.hidden = !now;
    if (now) describe(now, isLive);
    refocus();
  }

  function describe(now, isLive) {
    element.dataset.status = now.status;
    if (title.textContent !== TITLES[now.status]) title.textContent = TITLES[now.status];
    label.textContent = label.title =
      now.label + (now.crowded ? " (at once: two others are playing)" : "");
    count.textContent =
      now.total > 1 && (isLive || /^(done|aborted)$/.test(now.status))
        ? `${now.step} of ${now.total}`
        : "";
    pause.textContent = now.status === "paused" ? "Resume" : "Pause";
    pause.hidden = stop.hidden = !isLive;
    dismiss.hidden = isLive;
    revert.hidden = !now.revertible;
  }

  return { element, show, presence: () => presence };
}
