// The page's side of the socket, and what it keeps the desk told of.

const POLL_MS = 1000;
const SLOW_FRAME_MS = 33.4;

export class Link {
  page = crypto.randomUUID();
  isReady = false;
  #socket;
  #windows;
  #listeners = [];
  #parts = [];
  #tickets = new Map();
  #ticket = 0;
  #told = "";
  #isOnScreen = true;
  #isTiming = false;
  #calm = matchMedia("(prefers-reduced-motion: reduce)");

  constructor(socket, element, windows) {
    this.#socket = socket;
    this.#windows = windows;
    socket.onMessage((message) => this.#receive(message));
    socket.onOpen(() => this.greet());
    const report = () => this.report();
    new IntersectionObserver((entries) => {
      this.#isOnScreen = entries.at(-1).isIntersecting;
      report();
    }).observe(element);
    for (const name of ["focus", "blur"]) addEventListener(name, report);
    // At focusout the next element does not have the focus yet.
    for (const name of ["focusin", "focusout", "input"]) {
      element.addEventListener(name, () => setTimeout(report));
    }
    document.addEventListener("visibilitychange", report);
    this.#calm.addEventListener("change", report);
    addEventListener("beforeunload", (event) => {
      windows.forEach((each) => each.copy.flush());
      if ([...windows.values()].some((each) => each.isDirty())) event.preventDefault();
    });
    setInterval(() => this.isReady && !document.hidden && this.send({ type: "poll" }), POLL_MS);
  }

  onMessage(listener) {
    this.#listeners.push(listener);
  }

  /** False if the socket is known to be down. */
  send(message) {
    return this.#socket.send(message) !== false;
  }

  greet() {
    [this.isReady, this.#parts, this.#told] = [false, [], ""];
    this.#tickets.forEach(({ reject }) => reject(DOWN));
    this.#tickets.clear();
    const loaded = [...this.#windows].filter(([, each]) => each.copy.revision !== null);
    const have = Object.fromEntries(loaded.map(([id, each]) => [id, each.copy.revision]));
    this.send({ type: "hello", page: this.page, have });
    this.report();
  }

  request(id, name, given) {
    return new Promise((resolve, reject) => {
      const ticket = ++this.#ticket;
      if (!this.send({ type: "request", id, ticket, name, arguments: given })) reject(DOWN);
      else this.#tickets.set(ticket, { resolve, reject });
    });
  }

  report() {
    const all = [...this.#windows];
    const hot = all.map(([id, each]) => [id, each.hot()]).filter(([, names]) => names.length);
    const state = {
      type: "state",
      visible: this.#isOnScreen && !document.hidden,
      reduced_motion: this.#calm.matches,
      dirty: all.filter(([, each]) => each.showSaved()).map(([id]) => id),
      hot: Object.fromEntries(hot),
      typing: all.find(([, each]) => each.isTypedIn())?.[0],
    };
    if (JSON.stringify(state) === this.#told) return;
    this.#told = JSON.stringify(state);
    this.send(state);
  }

  /** While a run is played, three slow frames in a row end its animation. */
  timeFrames() {
    if (this.#isTiming) return;
    let [last, slow] = [Infinity, 0];
    const frame = (now) => {
      slow = now - last > SLOW_FRAME_MS ? slow + 1 : 0;
      last = now;
      if (slow === 3) this.send({ type: "slow" });
      this.#isTiming = [...this.#windows.values()].some((each) => each.isActedOn());
      if (this.#isTiming) requestAnimationFrame(frame);
    };
    this.#isTiming = true;
    requestAnimationFrame(frame);
  }

  #receive(message) {
    if (message.type === "part") {
      this.#parts.push(message.text);
      if (message.last) this.#receive(JSON.parse(this.#parts.splice(0).join("")));
    } else if (message.type === "answer") {
      const waiting = this.#tickets.get(message.ticket);
      this.#tickets.delete(message.ticket);
      if (message.error) waiting?.reject(message.error);
      else waiting?.resolve(message.value);
    } else {
      this.isReady ||= message.type === "ready";
      this.#listeners.forEach((listener) => listener(message));
    }
  }
}

const DOWN = { message: "The workbench is not connected.", hint: "Try again once it is." };
