// The app windows. The shell gives an element to draw in, and its socket to the desk.

import { arrange, h } from "/static/dom.js";
import { loadStyle, notices } from "/static/desk/kit.js";
import { launcher } from "/static/desk/launcher.js";
import { Link } from "/static/desk/link.js";
import { AppWindow } from "/static/desk/window.js";

export function mount(element, socket) {
  for (const name of ["desk", "window", "kit"]) loadStyle(`/static/desk/${name}.css`);
  const windows = new Map();
  const link = new Link(socket, element, windows);
  const bar = launcher(link);
  const problems = notices();
  const grid = h("div.dk-grid");
  element.append(h("div.dk", bar.element, problems.element, grid, bar.welcome));
  let [focused, sought] = [null, null];

  function draw(layout) {
    for (const [id, each] of windows) {
      if (layout.windows.some((other) => other.id === id)) continue;
      if (each.isDirty()) each.rescue();
      else forget(id);
    }
    for (const state of layout.windows) {
      const app = layout.apps.find((each) => each.name === state.app);
      if (!windows.has(state.id)) {
        windows.set(state.id, new AppWindow(link, state.id, app, () => forget(state.id)));
      }
      const title = layout.resources.find((each) => each.id === state.id)?.title ?? app.title;
      windows.get(state.id).update({ ...state, title, focused: layout.focused === state.id });
    }
    arrange(
      grid,
      [...windows.values()].map((each) => each.element),
    );
    bar.update(layout);
    if (layout.focused !== focused && !isTypingIn(grid)) windows.get(layout.focused)?.reveal();
    focused = layout.focused;
  }

  function forget(id) {
    const hadFocus = windows.get(id).element.contains(document.activeElement);
    windows.get(id).destroy();
    windows.delete(id);
    if (hadFocus) bar.focus();
  }

  link.onMessage((message) => {
    const target = windows.get(message.id);
    if (message.type === "opened") problems.clear();
    if (message.type === "opened" && message.id === sought) {
      sought = null;
      target?.showSuggestions();
    } else if (message.type === "desk") draw(message);
    else if (message.type === "ready") windows.forEach((each) => each.copy.resend());
    else if (target) target.receive(message);
    else if (message.error) problems.show(message.error);
  });

  addEventListener("show-suggestions", ({ detail: id }) => {
    sought = id;
    link.send({ type: "open", id });
  });

  element.addEventListener("keydown", (event) => {
    if (event.key !== "F6") return;
    event.preventDefault();
    const stops = [bar, ...[...windows.values()].filter((each) => !each.element.hidden)];
    const at = Math.max(
      0,
      stops.findIndex((each) => each.element.contains(event.target)),
    );
    stops.at((at + (event.shiftKey ? -1 : 1)) % stops.length).focus();
  });
}

const isTypingIn = (element) => element.querySelector(":focus:is(input, textarea, .cm-content)");
