// The Packages view: what is installed on the left, and one tool or skill on the right.

import { ask, keepFresh } from "./api.js";
import { riskBadge, skillPanel, toolPanel } from "./calling.js";
import { arrange, badge, fill, h, problem, withArrows } from "./dom.js";
import { foldersPanel, grantsPanel } from "./grants.js";
import { inline } from "./prose.js";

const link = (...parts) => `#packages/${parts.map(encodeURIComponent).join("/")}`;

export function packagesView(element) {
  const list = withArrows(h("nav.side", { "aria-label": "Packages" }), "a");
  const detail = h("div.detail");
  const pages = new Map(); // So that what is typed into a form outlives a look elsewhere.
  let [route, listed] = [[], ""];

  async function refresh() {
    const shelf = await ask("shelf");
    const all = [...shelf.packages, ...shelf.providers];
    const owner = all.find((each) => each.ref === route[0]) ?? all[0];
    if (listed !== (listed = JSON.stringify(shelf))) fill(list, sidebar(shelf));
    markCurrent(list, link(owner.ref));
    const key = `${owner.ref} ${owner.digest}`;
    if (!pages.has(key)) pages.set(key, packagePage(owner, refresh));
    pages.get(key).show(owner, route[1]);
    if (!pages.get(key).element.isConnected) detail.scrollTop = 0;
    arrange(detail, [pages.get(key).element]);
  }

  fill(element, h("div.split", list, detail));
  const reload = () => refresh().catch((error) => fill(detail, problem(error)));
  // An install in a terminal tells nobody.
  keepFresh(async () => {
    if (!element.hidden && JSON.stringify(await ask("shelf")) !== listed) await reload();
  });
  return (parts) => {
    route = parts;
    reload();
  };
}

function markCurrent(parent, href) {
  for (const each of parent.querySelectorAll("a")) {
    each.ariaCurrent = each.getAttribute("href") === href ? "true" : null;
  }
}

function sidebar({ packages, providers }) {
  const entry = (each) =>
    h("a", { href: link(each.ref) }, h("span.grow", each.name), h("span.help", each.version));
  const none = h("p.help", "None yet. Add one with ", h("code", "plugbay install PATH"), ".");
  return [
    h("h2", "Installed"),
    packages.length ? packages.map(entry) : none,
    h("h2", "Built in"),
    providers.map(entry),
  ];
}

const membersOf = (owner) => [
  ...owner.tools.map((tool) => ({ ...tool, key: tool.name, panel: toolPanel })),
  ...(owner.skills ?? []).map((skill) => ({ ...skill, key: `/${skill.ref}`, panel: skillPanel })),
];

function packagePage(owner, onChange) {
  const grants = owner.digest && grantsPanel(onChange);
  const [about, slot, panels] = [h("div.stack.tight"), h("div"), new Map()];
  const chips = membersOf(owner).map(({ key, name }) =>
    h("a", { href: link(owner.ref, key) }, name),
  );
  const choices = withArrows(h("nav.chips", { "aria-label": "Tools and skills" }, chips), "a");

  function show(now, key) {
    if (grants) grants.show(now);
    const members = membersOf(now);
    const member = members.find((each) => each.key === key) ?? members[0];
    if (!member) return fill(about, h("p.help", "It has no tools and no skills."));
    markCurrent(choices, link(owner.ref, member.key));
    const title = h(
      "div.row",
      h("h3", member.name),
      member.risk ? riskBadge(member) : badge("skill"),
    );
    const isNews = member.description && member.description !== owner.description;
    fill(about, title, isNews && h("p.text.muted", inline(member.description)));
    if (!panels.has(member.key)) panels.set(member.key, member.panel(member));
    arrange(slot, [panels.get(member.key)]);
  }

  const trust = grants ? grants.element : owner.name === "files" && foldersPanel();
  return {
    element: h("div.page", header(owner), trust, chips.length > 1 && choices, about, slot),
    show,
  };
}

function header({ name, version, description, digest, publisher, notes = [] }) {
  const said = digest ? description : "These tools run in the host, outside the sandbox.";
  return h(
    "header.stack",
    h(
      "div.row.wrap",
      h("h2", name),
      h("span.help", version),
      publisher && badge("signed", "completed"),
      digest && h("code.help.end", { title: `SHA-256 ${digest}` }, digest.slice(0, 12)),
    ),
    said && h("p.text.muted", said),
    notes.map((note) => h("p.help", note)),
  );
}
