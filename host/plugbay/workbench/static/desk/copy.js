// The page's copy of one resource, and the person's edits on their way to being saved.
// One edit is in flight at a time. It keeps its number until it is answered, across any disconnect.

let lastSeq = 0;

export class Copy {
  revision = null;
  text = "";
  /** A view with text sets this: {isPending, take, splices, confirm, giveBack}. */
  typing = null;
  /** Why the last edit that was refused was. */
  refusal = null;
  #link;
  #tables = new Map();
  #listeners = { change: [], cue: [], presence: [], problem: [] };
  #queue = [];
  #flying = null;
  #idle = [];
  #undoable = [];
  #removed = new Map();

  constructor(link, id) {
    this.#link = link;
    this.id = id;
  }

  on(kind, listener) {
    this.#listeners[kind].push(listener);
  }

  emit(kind, value) {
    this.#listeners[kind].forEach((listener) => listener(value));
  }

  table(name) {
    if (!this.#tables.has(name)) this.#tables.set(name, new Map());
    return this.#tables.get(name);
  }

  get items() {
    return this.table("items");
  }

  /** Each item with its `id`. */
  ordered() {
    return [...this.items].map(([id, item]) => ({ id, ...item })).sort(byOrder);
  }

  /** An operation's label, with each #id outside quotes as the name of that item. */
  named(label) {
    return label.replace(/“[^”]*”|#([\w-]+)/g, (found, id) => {
      const name = nameOf(this.items.get(id) ?? this.#removed.get(id) ?? {});
      return name ? `“${name.slice(0, 50)}”` : found;
    });
  }

  /** Resolves to whether it was saved. `base` is the revision that the person was looking at. */
  act(action, given = {}, { base = this.revision, undoable = true } = {}) {
    this.flush();
    return new Promise((resolve) => {
      const message = { type: "act", action, arguments: given, base };
      this.#queue.push({ message, resolve, undoable });
      this.#pump();
    });
  }

  request(name, given = {}) {
    return this.#link.request(this.id, name, given);
  }

  async undo() {
    await this.settled();
    const revision = this.#undoable.pop();
    if (revision) this.act("undo", { revision }, { undoable: false });
  }

  flush() {
    if (this.typing?.isPending() && !this.#queue.some((each) => each.isText)) {
      this.#queue.push({ isText: true });
    }
    this.#pump();
  }

  settled() {
    return new Promise((resolve) => {
      this.#idle.push(resolve);
      this.flush();
    });
  }

  isDirty() {
    return Boolean(this.#flying || this.#queue.length || this.typing?.isPending());
  }

  /** Call it when a draft begins or ends. */
  report() {
    this.#link.report();
  }

  resend() {
    const flying = this.#flying;
    if (!flying) return this.flush();
    const text = flying.isText && {
      type: "edit",
      base: this.revision,
      splices: this.typing.splices(),
    };
    if (this.#link.isReady)
      this.#link.send({ ...(text || flying.message), id: this.id, seq: flying.seq });
  }

  load({ revision, text, tables, seen }) {
    if (this.#flying && seen[this.#link.page] >= this.#flying.seq) this.#confirm();
    const entries = Object.entries(tables);
    this.#tables = new Map(entries.map(([name, items]) => [name, new Map(Object.entries(items))]));
    [this.revision, this.text] = [revision, text];
    this.emit("change", { isReload: true, edits: [], entity_ids: [] });
    this.#pump();
  }

  apply(change) {
    if (this.revision === null || change.revision <= this.revision) return;
    if (change.revision > this.revision + 1) return this.#link.greet();
    for (const edit of change.edits) {
      if ("at" in edit) {
        this.text =
          this.text.slice(0, edit.at) + edit.new + this.text.slice(edit.at + edit.old.length);
      } else if (edit.new) this.table(edit.table).set(edit.id, edit.new);
      else this.table(edit.table).delete(edit.id);
      if (edit.table === "items" && !edit.new) this.#removed.set(edit.id, edit.old);
    }
    this.revision = change.revision;
    const flying =
      change.page === this.#link.page && change.seq === this.#flying?.seq && this.#flying;
    if (flying?.undoable && change.entity_ids.length) this.#undoable.push(change.revision);
    if (flying) this.#confirm();
    this.emit("change", { ...change, isEcho: Boolean(flying?.isText) });
    if (flying) this.#pump();
  }

  /** An edit that was saved has been confirmed by its change already. */
  answered({ seq, retry, error }) {
    const flying = this.#flying;
    if (seq !== flying?.seq) return;
    if (error?.code === "host_closed") return; // It is sent again to the next host.
    if (retry) return this.resend();
    if (!error) return this.#link.greet();
    [this.#flying, this.refusal] = [null, error];
    if (flying.isText) this.typing.giveBack();
    flying.resolve?.(false);
    this.emit("problem", error);
    this.#pump();
  }

  #confirm() {
    if (this.#flying.isText) this.typing.confirm();
    this.#flying.resolve?.(true);
    this.#flying = null;
  }

  #pump() {
    while (!this.#flying && this.#queue.length) {
      const next = this.#queue.shift();
      if (next.isText && !this.typing.take()) continue;
      this.#flying = { ...next, seq: ++lastSeq };
      this.resend();
    }
    this.report();
    if (!this.#flying) this.#idle.splice(0).forEach((resolve) => resolve());
  }
}

export const byOrder = (a, b) => a.order - b.order || (a.id < b.id ? -1 : 1);

export const nameOf = (item) => item.text ?? item.front ?? item.prompt ?? item.title;
