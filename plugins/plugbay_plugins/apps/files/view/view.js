// The granted folders. The folder in sight is saved, so the model's commands can move it too.

import { button, fill, h, select, withArrows } from "/static/dom.js";
import { adder, flash, iconButton } from "/static/desk/kit.js";
import { bytes } from "/static/words.js";
import { fileEditor } from "./editor.js";

const baseName = (path) => path.split("/").at(-1);
const parentOf = (path) => path.split("/").slice(0, -1).join("/");

export function open(body, copy) {
  const fail = (error) => (copy.emit("problem", error), false);
  const go = (handle, path = "") => copy.act("openFolder", { handle, path }, { undoable: false });
  const grants = select([], { "aria-label": "Grant", onchange: () => go(grants.value) });
  const up = iconButton("↑", "Up one folder", () => go(place.handle, parentOf(place.path)));
  const where = h("span.dk-quiet");
  const revoke = button(
    "Revoke",
    () => copy.request("revoke", { handle: place.handle }).then(refresh, fail),
    "pb-quiet",
  );
  const list = withArrows(h("ul.dk-items.dk-scroll"), "button");
  const editor = fileEditor(copy, (hadFocus) => {
    browser.hidden = false;
    if (hadFocus) refresh().then(focus);
  });
  const naming = adder(copy, { name: "New file’s name" }, "Create", ({ name }) => {
    const path = [place.path, name].filter(Boolean).join("/");
    const made = copy.request("save", { handle: place.handle, path, text: "", sha256: null });
    return made.then(() => edit(path), fail);
  });
  const granting = adder(
    copy,
    { path: "A folder’s path, for you and the model" },
    "Grant",
    ({ path }) => copy.request("grant", { path, writable: true }).then(go, fail),
  );
  const tools = h("div.dk-tools", grants, up, where, revoke);
  const browser = h("div.dk-pane", tools, list, h("div.files-forms", naming, granting));
  body.append(browser, editor.element);
  let [place, latest] = [null, Promise.resolve()];

  async function edit(path) {
    const isOpen = await editor.open({ handle: place.handle, path }).then(() => true, fail);
    browser.hidden = isOpen;
    return isOpen;
  }

  function entry({ path, kind, bytes: size }) {
    const choose = () => (kind === "folder" ? go(place.handle, path) : edit(path));
    const label = [h("span", baseName(path)), h("small", kind === "file" ? bytes(size) : kind)];
    return h("li", { "data-path": path, "data-kind": kind }, button(label, choose, "pb-quiet"));
  }

  async function load() {
    const all = await copy.request("grants");
    const saved = copy.table("state").get("place");
    const grant = all.find((each) => each.handle === saved?.handle) ?? all[0];
    place = grant && {
      handle: grant.handle,
      path: grant.handle === saved?.handle ? saved.path : "",
    };
    fill(
      grants,
      all.map((each) =>
        h("option", { value: each.handle, selected: each === grant }, baseName(each.path)),
      ),
    );
    [tools.hidden, naming.hidden] = [!grant, !(grant?.writable && grant.is_folder)];
    list.dataset.empty = grant ? "This folder is empty." : "No folder is granted yet.";
    if (!grant) return fill(list);
    [up.disabled, where.textContent, grants.title] = [!place.path, `/${place.path}`, grant.path];
    const { entries, next } = await copy.request("list", place);
    const hadFocus = list.contains(document.activeElement);
    const foldersFirst = entries.toSorted((a, b) => (b.kind === "folder") - (a.kind === "folder"));
    fill(
      list,
      foldersFirst.map(entry),
      next && h("li.dk-quiet", "Only the first 5,000 are listed."),
    );
    if (hadFocus) focus();
  }

  const refresh = () => (latest = latest.then(load).catch(fail));
  const focus = () => (list.querySelector("button") ?? granting.elements.path).focus();
  copy.on("change", refresh);
  copy.on("cue", async (cue) => {
    if (cue.event) editor.changed(cue);
    if (cue.browse) editor.leave();
    await refresh();
    const path = cue.reveal ?? (cue.handle === place?.handle && cue.path);
    const row = [...list.children].find((each) => each.dataset.path === path);
    if (row && cue.reveal) row.ariaCurrent = "true";
    if (row) flash(row);
  });
  return refresh().then(() => ({ focus: () => (browser.hidden ? editor.focus() : focus()) }));
}
