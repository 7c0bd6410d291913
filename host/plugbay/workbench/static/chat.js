// The chat: which conversation is open, and what a person can do in it.

import { ask, keepFresh, on, onOpen, uploadAll } from "./api.js";
import { composer } from "./composer.js";
import { button, empty, fill, h, problem, select } from "./dom.js";
import { progressBar } from "./progress.js";
import { transcript } from "./transcript.js";

const KEPT = "plugbay-chat";
const MORE = 100;

const fresh = (track) => ({ track, conversation: `chat-${crypto.randomUUID().slice(-12)}` });

export function chatPanel(element) {
  let where = JSON.parse(sessionStorage.getItem(KEPT)) ?? fresh("local");
  let [status, isRunning, hasSteered] = [{}, false, false];
  let hasMovedOn;
  const [log, trouble, progress] = [transcript(), h("div.trouble"), progressBar()];
  const fail = (error) => fill(trouble, problem(error));
  const writing = composer({ onSend: send, onStop: () => ask("chat.stop", where).catch(fail) });
  const bar = toolbar(() => where, open, fail);
  const isHere = (event) =>
    event.track === where.track && event.conversation === where.conversation;

  async function open(next, count) {
    if (!isHere(next)) log.toTheEnd();
    where = next;
    sessionStorage.setItem(KEPT, JSON.stringify(where));
    fill(trouble);
    try {
      status = await ask("status");
      writing.setModel((where.track === "local" ? status.model : status.server) ?? "");
      if (where.track === "cloud" && !status.server) return show({ ...where, items: [], start: 0 });
      await ask("talk.open", { ...where, count });
    } catch (error) {
      show({ ...where, items: [], start: 0 });
      fail(error);
    }
  }

  function show(talk) {
    isRunning = Boolean(talk.is_running);
    writing.setRunning(isRunning);
    const waiting = !isRunning && talk.items.find((item) => item.state === "pending");
    hasMovedOn = waiting && (talk.track === "cloud" ? followServer : watcher(waiting));
    if (hasSteered && talk.unsent) writing.giveBack({ text: talk.unsent.join("\n") });
    hasSteered &&= isRunning;
    const earlier = () => open(where, talk.items.length + MORE);
    const before = talk.start > 0 && button("Show earlier messages", earlier, "pb-quiet");
    log.reset(
      talk,
      talk.items.length ? before : welcome(where.track, status),
      ending(talk, resume),
    );
    bar.refresh(talk, where.track === "local" || status.server);
  }

  async function send(draft) {
    const params = { ...where, text: draft.text };
    let isSent = false;
    fill(trouble);
    log.toTheEnd();
    try {
      if (isRunning && !draft.files.length) {
        hasSteered = true;
        if (await ask("talk.steer", params)) return;
      }
      const uploads = await uploadAll(draft.files, { onProgress: progress.show }).finally(
        progress.hide,
      );
      isSent = true;
      await ask("talk.send", { ...params, uploads });
    } catch (error) {
      const hasBegun = isSent && isRunning && error.code === "disconnected";
      if (!hasBegun) writing.giveBack(draft);
      fail(error);
    }
  }

  function resume() {
    writing.focus();
    fill(trouble);
    ask("talk.resume", where).catch(fail);
  }

  /** After an approver's answer, the run goes on only with this machine as its device. */
  async function followServer() {
    const asked = where;
    const now = await ask("talk.cloud_status", { conversation: asked.conversation });
    if (now !== "running") return now !== "waiting";
    await ask("talk.resume", asked).catch((error) => {
      if (error.code === "conversation_busy" || !isHere(asked)) return; // Another tab was first.
      hasMovedOn = null;
      fill(trouble, problem(error), h("div.row", button("Continue", resume)));
    });
    return false;
  }

  on("talk", (talk) => isHere(talk) && show(talk));
  on("talk.item", (event) => isHere(event) && log.put(event));
  on("talk.text", (event) => isHere(event) && log.append(event));
  fill(
    element,
    bar.element,
    log.element,
    h("div.foot", trouble, progress.element, writing.element),
  );
  writing.setRunning(false);
  onOpen(() => open(where));
  keepFresh(async () => hasMovedOn && (await hasMovedOn()) && open(where));
  keepFresh(async () => {
    const isSignedOut = where.track === "cloud" && !status.server;
    if (isSignedOut && (await ask("status")).server) await open(where);
  });
  return writing;
}

/** A call that waits can be answered or cancelled by another process, which tells nobody. */
function watcher({ id, step }) {
  let unless;
  return async () => {
    const call = await ask("call.show", { track: "local", call_id: id, unless });
    unless = call?.mark ?? unless;
    const isSame =
      !call || call.status === "running" || (call.status === "pending" && call.step === step);
    return !isSame;
  };
}

function welcome(track, { model, server }) {
  if (track === "cloud" && !server) {
    return empty("You are not signed in", [
      "The cloud track needs ",
      h("code", "plugbay login"),
      ".",
    ]);
  }
  if (track === "local" && !model) {
    const how = ["To chat, start the workbench with ", h("code", "--model openai:NAME"), "."];
    return empty("No model is set", how, "Everything else works without one.");
  }
  const kept = track === "local" ? "on this machine" : "on the server, and its tools run here";
  const can = "It can use your packages, and work in the apps while you watch.";
  return empty("Ask the model", can, `This conversation is kept ${kept}.`);
}

/** How the last run ended, and a way on if the model has not had the last word. */
function ending({ track, items, is_running, error }, resume) {
  if (is_running)
    return h("p.working", { "aria-label": "The model is working" }, h("i"), h("i"), h("i"));
  const hasLostServer = track === "cloud" && error;
  const isWaiting = !hasLostServer && items.some((item) => item.state === "pending");
  const isUnfinished = items.length > 0 && items.at(-1).kind !== "assistant" && !isWaiting;
  return [
    error && (error.code === "stopped" ? h("p.said.note", "Stopped.") : problem(error)),
    isUnfinished && h("div.row", button("Continue", resume)),
  ];
}

function toolbar(current, open, fail) {
  const track = select(
    [
      ["local", "Local"],
      ["cloud", "Cloud"],
    ],
    { "aria-label": "Chat track" },
  );
  const which = h("select.grow", { "aria-label": "Conversations" });
  const erase = button("Erase", remove, "pb-quiet");
  track.onchange = () => open(fresh(track.value));
  which.onchange = () => open({ ...current(), conversation: which.value });

  async function remove() {
    if (!confirm("Erase this conversation? Its calls stay in the journal.")) return;
    await ask("chat.remove", current()).then(() => open(fresh(track.value)), fail);
  }

  async function refresh(talk, canList) {
    track.value = talk.track;
    erase.disabled = !talk.items.length;
    const listed = canList ? await ask("chat.list", { track: talk.track }).catch(() => []) : [];
    if (talk.conversation !== current().conversation) return;
    const own = {
      id: talk.conversation,
      title: talk.items[0]?.text.slice(0, 80) ?? "New conversation",
    };
    const all = listed.some(({ id }) => id === own.id) ? listed : [own, ...listed];
    fill(
      which,
      all.map(({ id, title }) => h("option", { value: id, selected: id === own.id }, title)),
    );
  }

  const begin = button("New", () => open(fresh(track.value)), "pb-quiet");
  return { element: h("div.toolbar", track, which, begin, erase), refresh };
}
