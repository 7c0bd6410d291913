// The frame: which view is shown, the chat beside it, and whether the host is there.

import { mount } from "/static/desk.js";
import { onOpen, onState } from "./api.js";
import { chatPanel } from "./chat.js";
import { conformanceView } from "./conformance.js";
import { journalView } from "./journal.js";
import { packagesView } from "./packages.js";
import { connect, takeToken } from "./socket.js";
import { waitingView } from "./waiting.js";

const NOTICES = {
  down: "The workbench is not answering. If it has ended, start it again and open its new link.",
  refused: "This page needs the link that “plugbay workbench” printed when it last started.",
};
const NOTICES_IF_UNSAVED = {
  down:
    "The workbench is not answering, and this tab has unsaved edits. Keep it open, run " +
    `“plugbay workbench --port ${location.port}” and open its link in this browser.`,
  refused:
    "This tab has unsaved edits. Keep it open, and open the link that “plugbay workbench” " +
    "printed when it last started, in this browser.",
};
const byId = (id) => document.getElementById(id);

// Each is called with the rest of the address, whenever its view is shown.
const views = {
  desk: () => {},
  packages: packagesView(byId("packages")),
  journal: journalView(byId("journal")),
  waiting: waitingView(byId("waiting"), byId("waiting-count")),
  conformance: conformanceView(byId("conformance")),
};
const chat = chatPanel(byId("chat"));
let isConnected = false;

/** Unlike decodeURIComponent, this does not throw on a stray %. */
const decoded = (part) => new URLSearchParams(`=${part}`).get("");

function route() {
  takeToken();
  const [asked, ...rest] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(views, asked) ? asked : "desk";
  for (const each of Object.keys(views)) byId(each).hidden = each !== name;
  for (const link of document.querySelectorAll(".pb-bar a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  }
  if (isConnected) views[name](rest.map(decoded));
}

function showChat(isShown) {
  byId("chat").hidden = !isShown;
  byId("chat-toggle").ariaExpanded = isShown;
}

/** By `code`, since with Alt a key can type any character. */
function onShortcut(event) {
  if (!event.altKey || !event.shiftKey || event.ctrlKey || event.metaKey) return;
  const name = Object.keys(views)[Number(event.code.replace("Digit", "")) - 1];
  if (name) {
    location.hash = name;
    route();
    byId(name).focus();
  } else if (event.code === "KeyC") {
    showChat(true);
    chat.focus();
  } else return;
  event.preventDefault();
}

onState((state) => {
  const isUnsaved = byId("desk").querySelector(".dk-saved[data-unsaved]");
  const text = (isUnsaved ? NOTICES_IF_UNSAVED : NOTICES)[state] ?? "";
  byId("connection").hidden = !text;
  if (byId("connection").textContent !== text) byId("connection").textContent = text;
});
onOpen(() => {
  isConnected = true;
  route();
});
addEventListener("hashchange", route);
addEventListener("keydown", onShortcut, true);
byId("chat-toggle").addEventListener("click", () => showChat(byId("chat").hidden));
showChat(true);
route();
mount(byId("desk"), connect("/desk"));
