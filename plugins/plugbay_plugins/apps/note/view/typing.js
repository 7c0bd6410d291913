// The person's unsaved typing, kept in step with what others save meanwhile.
// The editor shows `saved`, then `flying` (sent, and not yet confirmed), then `pending`.

import { ChangeSet } from "/static/lib/codemirror/index.js";

const PAUSE_MS = 300;
const LONGEST_MS = 1000;

export class Typing {
  #copy;
  #saved;
  #flying;
  #pending;
  #timers = {};

  constructor(saved, copy) {
    [this.#saved, this.#copy] = [saved, copy];
    this.#flying = this.#pending = ChangeSet.empty(saved.length);
  }

  add(changes) {
    this.#pending = this.#pending.compose(changes);
    clearTimeout(this.#timers.pause);
    this.#timers.pause = setTimeout(() => this.#flush(), PAUSE_MS);
    this.#timers.longest ??= setTimeout(() => this.#flush(), LONGEST_MS);
    this.#copy.report();
  }

  isPending() {
    return !this.#pending.empty;
  }

  take() {
    this.#flying = this.#pending;
    this.#pending = ChangeSet.empty(this.#flying.newLength);
    return !this.#flying.empty;
  }

  splices() {
    const found = [];
    this.#flying.iterChanges((from, to, _, __, text) => found.push([from, to, text.toString()]));
    return found;
  }

  confirm() {
    this.#saved = this.#flying.apply(this.#saved);
    this.#flying = ChangeSet.empty(this.#saved.length);
  }

  giveBack() {
    this.#pending = this.#flying.compose(this.#pending);
    this.#flying = ChangeSet.empty(this.#saved.length);
  }

  /** Take in edits that others saved, and give them as they apply to the editor. */
  receive(edits) {
    let theirs = ChangeSet.empty(this.#saved.length);
    for (const edit of edits.filter((each) => "at" in each)) {
      const change = { from: edit.at, to: edit.at + edit.old.length, insert: edit.new };
      theirs = theirs.compose(ChangeSet.of(change, theirs.newLength, "\n"));
    }
    this.#saved = theirs.apply(this.#saved);
    // At the same place theirs goes first, as it does on the desk.
    const past = theirs.map(this.#flying, true);
    const shown = past.map(this.#pending, true);
    [this.#flying, this.#pending] = [this.#flying.map(theirs), this.#pending.map(past)];
    return shown;
  }

  /** The history was pruned, so what others did is taken as one edit. */
  reload(text) {
    const old = this.#saved.toString();
    const most = Math.min(old.length, text.length);
    let [at, tail] = [0, 0];
    while (at < most && old[at] === text[at]) at++;
    while (at + tail < most && old.at(-tail - 1) === text.at(-tail - 1)) tail++;
    if (/[\ud800-\udbff]/.test(old[at - 1] ?? "")) at--; // Never inside a character.
    if (tail && /[\udc00-\udfff]/.test(old.at(-tail))) tail--;
    const middle = (whole) => whole.slice(at, whole.length - tail);
    return this.receive([{ at, old: middle(old), new: middle(text) }]);
  }

  #flush() {
    Object.values(this.#timers).forEach(clearTimeout);
    this.#timers = {};
    this.#copy.flush();
  }
}
