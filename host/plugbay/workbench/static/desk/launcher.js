// The bar of apps, the minimised windows, and the settings.

import { arrange, button, fill, form, h, select, withArrows } from "/static/dom.js";
import { icon } from "/static/desk/kit.js";

export function launcher(link) {
  const apps = h("div.dk-apps", { role: "toolbar", "aria-label": "Apps" });
  const dock = h("div.dk-dock");
  const options = settings(link);
  const welcome = h(
    "div.dk-welcome",
    { hidden: true },
    h("h2", "Work side by side with the model"),
    h("p", "Open an app above, or ask for a note, a map or a list in the chat."),
    h("p", "You see each edit as it is made, and your typing pauses it."),
    h("p", "Its edits can be reverted, except in files and where you have built on them."),
  );
  const menus = new Map();

  function update(layout) {
    for (const app of layout.apps) if (!menus.has(app.name)) menus.set(app.name, menu(link, app));
    arrange(
      apps,
      layout.apps.map((app) => menus.get(app.name).element),
    );
    menus.forEach((each, name) => each.update(layout.resources.filter((r) => r.app === name)));
    const minimised = layout.windows.filter((each) => each.minimised);
    fill(
      dock,
      minimised.map((each) => docked(link, each, layout.resources)),
    );
    options.update(layout.settings);
    welcome.hidden = minimised.length < layout.windows.length;
  }

  const element = h("div.dk-bar", apps, dock, options.element);
  return { element, welcome, update, focus: () => apps.querySelector("button")?.focus() };
}

function docked(link, { id, app, unseen }, resources) {
  const title = resources.find((each) => each.id === id)?.title;
  const mark = unseen && h("i.dk-unseen", { role: "img", "aria-label": "changed by the model" });
  return button([icon(app), h("span", title), mark], () => link.send({ type: "open", id }));
}

function menu(link, app) {
  const label = [icon(app.name), h("span", app.title)];
  if (app.single) {
    const open = () => link.send({ type: "open", id: app.name });
    return { element: button(label, open, "pb-quiet", { title: app.title }), update() {} };
  }
  const list = withArrows(h("div.dk-list"), "button");
  const title = h("input", {
    "aria-label": `Title of a new ${app.noun}`,
    maxlength: 200,
    autofocus: true,
  });
  title.placeholder = `New ${app.noun}`;
  const choose = (message) => (panel.hidePopover(), link.send(message));
  const create = () => {
    choose({ type: "create", app: app.name, title: title.value.trim() || `Untitled ${app.noun}` });
    title.value = "";
  };
  const submit = h("button.pb-button.pb-primary", "Create");
  const panel = h("div.dk-menu", { popover: "auto" }, form(create, title, submit), list);
  let drawn;

  function update(resources) {
    if (drawn === (drawn = JSON.stringify(resources))) return;
    const opening = ({ id, title }) =>
      button(title, () => choose({ type: "open", id }), "pb-quiet");
    fill(list, resources.toReversed().map(opening));
  }
  return { element: opener(label, app.title, panel), update };
}

function opener(label, title, panel) {
  const control = button(label, null, "pb-quiet", { title });
  control.popoverTargetElement = panel;
  panel.addEventListener("beforetoggle", () => {
    const box = control.getBoundingClientRect();
    panel.style.top = `${box.bottom + 4}px`;
    panel.style.left = `${Math.max(8, Math.min(box.left, innerWidth - 328))}px`;
  });
  return h("div", control, panel);
}

function settings(link) {
  const change = (name, read) => (event) =>
    link.send({ type: "configure", settings: { [name]: read(event.target) } });
  const choice = (name, options) => select(options, { onchange: change(name, (e) => e.value) });
  const control = choice("control", [
    ["follow", "Follow: it opens and raises windows"],
    ["background", "Background: it never takes the focus"],
    ["off", "Off: it leaves windows alone"],
  ]);
  const pacing = choice("pacing", [
    ["fast", "Fast"],
    ["normal", "Normal"],
    ["demo", "Demo"],
  ]);
  const enabled = h("input", { type: "checkbox", onchange: change("enabled", (e) => e.checked) });
  const panel = h(
    "div.dk-menu.dk-settings",
    { popover: "auto" },
    h("label", "The model’s control", control),
    h("label", "Pace", pacing),
    h("label.dk-check", enabled, "Let the model use the workbench tools"),
    h(
      "p",
      "These govern windows. The apps’ own tools still save, without a show, and never over your unsaved work.",
    ),
  );
  function update(now) {
    [control.value, pacing.value, enabled.checked] = [now.control, now.pacing, now.enabled];
  }
  return { element: opener([icon(), h("span", "Settings")], "Settings", panel), update };
}
