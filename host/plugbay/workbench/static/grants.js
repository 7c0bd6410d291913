// What a package may do, and which folders the file tools may use.

import { ask } from "./api.js";
import { arrange, attempt, badge, button, fill, form, h, problem } from "./dom.js";

const MEANINGS = {
  store: "Keep its own sealed records between calls",
  network: "Connect to this destination",
  secret: "Read this secret",
  shared_memory: "Use /dev/shm, where it can open your other programs' files by name",
};

/** `onChange` reloads the package. `show(package)` draws it. */
export function grantsPanel(onChange) {
  const [list, trouble] = [h("ul.grants"), h("div")];
  const act = attempt(trouble, async (method, params) => {
    await ask(method, params);
    await onChange();
  });
  const [element, card] = [h("div"), h("div.card.stack", h("h3", "Grants"), list, trouble)];
  let drawn;
  function show({ ref, name, asks, granted, unattended }) {
    if (drawn === (drawn = `${granted} ${unattended}`)) return; // Keep a secret that is half typed.
    const rows = [...new Set([...asks, ...granted])].map((grant) => {
      const [kind, value] = grant.split("=");
      const isHeld = granted.includes(grant);
      const [verb, method] = isHeld ? ["Revoke", "grants.revoke"] : ["Grant", "grants.give"];
      const change = () => act(method, { ref, names: [grant] });
      return h(
        "li.row.wrap",
        h("div.grow", h("code", grant), h("p.help", MEANINGS[kind])),
        kind === "secret" && secretField(name, value, trouble),
        isHeld ? badge("granted", "completed") : badge("asked for", "pending"),
        button(verb, change, "", { "aria-label": `${verb} ${grant}` }),
      );
    });
    const reachesOut = granted.some((grant) => /^(network|secret)=/.test(grant));
    const rule = unattended ? "It runs unattended." : "Each of its calls needs your approval.";
    fill(list, rows, reachesOut && h("li.help", rule));
    const none = h("p.help", "It asks for nothing, and has no grants.");
    arrange(element, [rows.length ? card : none]);
  }
  return { element, show };
}

function secretField(owner, name, trouble) {
  const value = h("input", {
    type: "password",
    autocomplete: "off",
    "aria-label": `Value of ${name}`,
  });
  async function look() {
    const isSet = (await ask("secrets.list")).some((s) => s.package === owner && s.name === name);
    value.placeholder = isSet ? "a value is set" : "no value is set";
  }
  const save = attempt(trouble, async () => {
    await ask("secrets.set", { package: owner, name, value: value.value });
    value.value = "";
    await look();
  });
  look().catch((error) => fill(trouble, problem(error)));
  return form(save, h("div.row", value, h("button.pb-button", "Set")));
}

export function foldersPanel() {
  const [list, trouble] = [h("ul.grants"), h("div")];
  const path = h("input.grow", {
    "aria-label": "Folder or file",
    placeholder: "~/Documents/notes",
  });
  const writable = h("input", { type: "checkbox" });
  const act = attempt(trouble, async (change) => {
    await change?.();
    const rows = (await ask("files.list")).map((grant) => folderRow(grant, act));
    fill(list, rows.length ? rows : h("li.help", "The file tools can use nothing yet."));
  });
  async function allow() {
    await ask("files.allow", { path: path.value, always: true, writable: writable.checked });
    path.value = "";
  }
  const writing = h("label.row.help", writable, "may be changed, with approval");
  const adding = h("div.row.wrap", path, writing, h("button.pb-button", "Allow"));
  act();
  return h(
    "div.card.stack",
    h("h3", "Folders and files"),
    list,
    form(() => act(allow), adding),
    trouble,
  );
}

function folderRow({ handle, path, writable, conversation }, act) {
  const reach = `${writable ? "Read and change" : "Read"}, in ${conversation ?? "every conversation"}`;
  const revoke = () => act(() => ask("files.revoke", { handle }));
  return h(
    "li.row",
    h("div.grow", h("code", path), h("p.help", `${reach} · handle ${handle}`)),
    button("Revoke", revoke, "", { "aria-label": `Revoke ${path}` }),
  );
}
