// The pomodoro timer. The desk keeps the time, and this only counts down between its answers.

import { button, form, h } from "/static/dom.js";
import { guardFocus } from "/static/desk/kit.js";

const PHASES = { idle: "Ready", focus: "Focus", break: "Break" };

export function open(body, copy) {
  const [time, phase] = [h("time", { role: "timer" }), h("span", { role: "status" })];
  const dial = h("div.timer-dial", h("div", time, phase));
  const task = h("input", {
    "aria-label": "Task",
    placeholder: "What will you work on?",
    maxlength: 2000,
  });
  const doing = h("p.timer-task");
  const act = (name, given) => copy.act(name, given, { undoable: false });
  const start = h("button.pb-button.pb-primary", "Start");
  const pause = button("Pause", () => act(now.paused ? "resume" : "pause"));
  const stop = button("Stop", () => act("stop"));
  let isTyping = false; // A start from elsewhere can cross the first key.
  task.addEventListener("input", () => (isTyping = true));
  task.addEventListener("blur", () => isTyping && ((isTyping = false), refresh()));
  function begin() {
    isTyping = false;
    act("start", task.value.trim() ? { task: task.value.toWellFormed() } : {});
  }
  function configure(name, value) {
    if (typeof value === "boolean" || (Number.isInteger(value) && value >= 1 && value <= 180)) {
      return act("configure", { [name]: value });
    }
    copy.emit("problem", { message: "Give a whole number of minutes, from 1 to 180." });
  }
  const option = (name, attributes, read) =>
    h("input", {
      ...attributes,
      onchange: async ({ target }) => {
        await configure(name, read(target));
        refresh(target);
      },
    });
  const minutes = (name) =>
    option(name, { type: "number", min: 1, max: 180 }, (e) => Number(e.value));
  const [focus, rest] = [minutes("focus_minutes"), minutes("break_minutes")];
  const strict = option("strict", { type: "checkbox" }, (e) => e.checked);
  const finished = h("span.dk-quiet");
  body.append(
    h("div.timer.dk-scroll", dial, doing, form(begin, task, start, pause, stop)),
    h(
      "div.timer-options",
      h("label", "Focus", focus),
      h("label", "Break", rest),
      h("label", strict, "Strict"),
      finished,
    ),
  );
  const first = () => (task.hidden ? pause : task);
  let [now, heardAt] = [null, 0];

  async function refresh(committed) {
    const status = await copy.request("status").catch(() => null);
    if (!status) return;
    const refocus = guardFocus(body, first);
    [now, heardAt] = [status, performance.now()];
    phase.textContent = now.paused ? "Paused" : PHASES[now.phase];
    [dial.dataset.phase, doing.textContent] = [now.phase, now.task];
    start.hidden = now.phase === "focus";
    task.hidden = start.hidden && !isTyping;
    pause.hidden = stop.hidden = now.phase === "idle";
    pause.textContent = now.paused ? "Resume" : "Pause";
    const isFree = (input) => input === committed || input !== document.activeElement;
    if (isFree(focus)) focus.value = now.focus_minutes;
    if (isFree(rest)) rest.value = now.break_minutes;
    strict.checked = now.strict;
    finished.textContent = `${now.finished} finished`;
    refocus();
    tick();
  }

  function tick() {
    if (!now) return;
    const isRunning = now.phase !== "idle" && !now.paused;
    const passed = isRunning ? (performance.now() - heardAt) / 1000 : 0;
    const left = now.phase === "idle" ? now.focus_minutes * 60 : Math.max(0, now.left_s - passed);
    const whole = Math.ceil(left);
    time.textContent = `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
    dial.style.setProperty("--left", now.length_s ? (whole / now.length_s).toFixed(4) : 1);
    if (isRunning && !left && passed > 0.2) refresh();
  }

  const timer = setInterval(tick, 250);
  copy.on("change", refresh);
  refresh();
  return { focus: () => first().focus(), destroy: () => clearInterval(timer) };
}
