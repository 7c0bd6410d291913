// One window: its title bar, its halo, and the app's view inside.

import { button, h } from "/static/dom.js";
import { Copy } from "/static/desk/copy.js";
import { field, icon, iconButton, loadStyle, notices } from "/static/desk/kit.js";
import { strip } from "/static/desk/strip.js";
import { suggestions } from "/static/desk/suggestions.js";

const INPUT_GAP_MS = 100;
const PASSIVE_KEYS = /^(Tab|Shift|Control|Alt|Meta|PageUp|PageDown|F6)$/;

export class AppWindow {
  #link;
  #app;
  #forget;
  #view = null;
  #loading = null;
  #isFocused = false;
  #isOrphan = false;
  #lastInput = -Infinity;
  #notices = notices();
  #saved = h("span.dk-saved");
  #body = h("div.dk-body", { tabindex: -1 });
  #problem = null;
  #title;
  #strip;

  constructor(link, id, app, forget) {
    [this.#link, this.#app, this.#forget] = [link, app, forget];
    this.copy = new Copy(link, id);
    this.copy.on("problem", (error) => this.#complain(error));
    this.copy.on("change", (change) => this.#isOutdatedBy(change) && this.#complain(null));
    this.element = h("section.dk-window", { "data-id": id, "data-app": app.name });
    this.#strip = strip(this.element, (command) => this.#steer(command));
    const asked = suggestions(this.copy);
    this.element.append(this.#bar(), this.#strip.element, this.#notices.element, asked, this.#body);
    this.#watchInput();
    loadStyle(`/static/apps/${app.name}/view.css`);
  }

  update({ title, minimised, focused }) {
    [this.#isFocused, this.#isOrphan] = [focused, false];
    this.#title.show(title);
    this.element.ariaLabel = title;
    this.element.hidden = minimised;
    this.element.toggleAttribute("data-focused", focused);
  }

  receive(message) {
    if (message.type === "snapshot") {
      this.copy.load(message);
      this.#loading ??= this.#load();
    } else if (message.type === "changed") this.copy.apply(message);
    else if (message.type === "saved") this.copy.answered(message);
    else if (message.type === "cue") this.#loading?.then(() => this.copy.emit("cue", message.data));
    else if (message.type === "presence") this.#present(message.presence);
    else if (message.type === "opened") this.#loading?.then(() => this.focus());
    else if (message.error) this.#complain(message.error);
  }

  /** Bring the waiting suggestions into sight, with the keyboard on them. */
  showSuggestions() {
    const first = this.element.querySelector(".dk-suggestion");
    first?.scrollIntoView({ block: "center" });
    first?.querySelector("button").focus();
  }

  isDirty() {
    return this.copy.isDirty() || Boolean(this.#body.querySelector("[data-draft]"));
  }

  /** Returns whether anything is unsaved. */
  showSaved() {
    const isDirty = this.isDirty();
    const text = isDirty ? "Unsaved" : "Saved";
    if (this.#saved.textContent !== text) this.#saved.textContent = text;
    this.#saved.toggleAttribute("data-unsaved", isDirty);
    return isDirty;
  }

  /** What the keyboard is really on. A selection left behind does not count. */
  hot() {
    const typedIn = this.#body.querySelector(":focus:read-write");
    const entity = document.hasFocus() && typedIn?.closest("[data-entity]")?.dataset.entity;
    return entity ? [entity] : [];
  }

  /** An empty field that merely has the focus does not count. */
  isTypedIn() {
    const field = document.hasFocus() && this.#body.querySelector(":focus:read-write");
    return Boolean(field && (field.value || field.textContent || field.closest("[data-draft]")));
  }

  isActedOn() {
    return this.element.dataset.agent === "acting";
  }

  /** It was closed from elsewhere just as the person edited it. */
  rescue() {
    if (!this.#isOrphan) this.#send("open");
    this.#isOrphan = true;
  }

  reveal() {
    this.element.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.reveal();
    if (this.#view?.focus) this.#view.focus();
    else (this.#body.querySelector("input, textarea, button") ?? this.#body).focus();
  }

  destroy() {
    this.#view?.destroy?.();
    this.element.remove();
  }

  async #load() {
    try {
      const module = await import(`/static/apps/${this.#app.name}/view.js`);
      this.#view = await module.open(this.#body, this.copy);
      this.copy.emit("presence", this.#strip.presence());
      this.element.toggleAttribute("data-loaded", true);
    } catch (error) {
      this.#notices.show({ message: `The app could not be shown: ${error.message}` });
      throw error;
    }
  }

  #complain(error) {
    if (error) this.#notices.show(error);
    else if (this.#problem) this.#notices.clear();
    this.#problem = error;
  }

  /** The person has gone on, or the app's state or its suggestions have. */
  #isOutdatedBy({ page, edits }) {
    const isAboutDraft = /^(edit_conflict|file_changed)$/.test(this.#problem?.code);
    if (isAboutDraft && this.#body.querySelector("[data-draft]")) return false;
    return page === this.#link.page || edits.some(({ table }) => table && table !== "items");
  }

  #present(presence) {
    this.#strip.show(presence && { ...presence, label: this.copy.named(presence.label) });
    this.copy.emit("presence", presence);
    if (this.isActedOn()) this.#link.timeFrames();
  }

  #bar() {
    const rename = (title) => this.#send("rename", { title });
    this.#title = field(this.copy, "Title", rename, { line: true, required: true, most: 200 });
    this.#title.readOnly = this.#app.single;
    const widen = iconButton("⤢", "Widen", () => {
      widen.ariaPressed = this.element.toggleAttribute("data-wide");
      this.reveal();
    });
    return h(
      "header",
      icon(this.#app.name),
      this.#title,
      this.#saved,
      !this.#app.single && button("Delete", () => this.#confirmDelete(), "pb-quiet"),
      iconButton("–", "Minimise", () => this.#send("minimise")),
      widen,
      iconButton("✕", "Close", () =>
        this.#isOrphan ? this.#forget() : this.#afterSaving("close"),
      ),
    );
  }

  #confirmDelete() {
    const message = `Delete this ${this.#app.noun} and its history for good?`;
    this.#problem = null;
    this.#notices.ask(message, "Delete for good", () => this.#afterSaving("delete"));
  }

  #steer(command) {
    this.#notices.clear();
    this.copy.flush();
    if (command === "revert") this.#afterSaving("revert", { run: this.#strip.presence().run });
    else this.#send("steer", { command });
  }

  async #afterSaving(type, more) {
    await this.copy.settled();
    this.#send(type, more);
  }

  #send(type, more) {
    return this.#link.send({ type, id: this.copy.id, ...more });
  }

  /** Scrolling is no input, and nor is anything outside the view. */
  #watchInput() {
    const touched = () => {
      if (performance.now() - this.#lastInput < INPUT_GAP_MS) return;
      this.#lastInput = performance.now();
      this.#send("input");
    };
    const on = (name, counts) =>
      this.#body.addEventListener(name, (event) => counts(event) && touched(), true);
    on("keydown", (event) => !PASSIVE_KEYS.test(event.key));
    on("pointerdown", (event) => event.pointerType !== "touch" && !isOnScrollbar(event));
    for (const name of ["click", "beforeinput", "paste", "drop"]) on(name, () => true);
    this.#body.addEventListener("keydown", (event) => {
      const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
      if (!isUndo || event.target.closest("[data-draft], .cm-editor")) return;
      event.preventDefault();
      this.copy.undo();
    });
    this.element.addEventListener("focusin", () => this.#isFocused || this.#send("focus"));
  }
}

const isOnScrollbar = ({ target, offsetX }) =>
  target.scrollHeight > target.clientHeight &&
  target.clientWidth > 0 &&
  offsetX >= target.clientWidth;
