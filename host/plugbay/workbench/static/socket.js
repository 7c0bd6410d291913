// The token, and WebSockets that connect again by themselves.

const WRONG_TOKEN = 4401;
const KEY = "plugbay-token";

/** Move the token from the link to this origin's storage, which no other port can read. */
export function takeToken() {
  const found = /^#token=([\w-]+)$/.exec(location.hash);
  if (!found) return;
  localStorage.setItem(KEY, found[1]);
  history.replaceState(null, "", "/");
}

takeToken();

export const token = () => localStorage.getItem(KEY) ?? "none";

/** `onState` hears "open", "down" or "refused". What is sent while it is not open is dropped. */
export function connect(path, parse = JSON.parse) {
  const listeners = { message: [], state: [] };
  const tell = (kind, value) => listeners[kind].forEach((listener) => listener(value));
  let socket;
  let pause = 100;

  function open() {
    socket = new WebSocket(`ws://${location.host}${path}`, ["plugbay", token()]);
    socket.onopen = () => tell("state", "open");
    socket.onmessage = (event) => {
      pause = 100;
      tell("message", parse(event.data));
    };
    socket.onclose = (event) => {
      tell("state", event.code === WRONG_TOKEN ? "refused" : "down");
      setTimeout(open, pause);
      pause = Math.min(pause * 2, 2000);
    };
  }

  const isOpen = () => socket.readyState === WebSocket.OPEN;
  open();
  return {
    send(message) {
      if (isOpen()) socket.send(JSON.stringify(message));
      return isOpen();
    },
    onMessage: (listener) => void listeners.message.push(listener),
    onState: (listener) => void listeners.state.push(listener),
    onOpen(listener) {
      listeners.state.push((state) => state === "open" && listener());
      if (isOpen()) listener();
    },
  };
}
