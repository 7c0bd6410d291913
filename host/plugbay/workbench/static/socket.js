// The token, and WebSockets that connect again by themselves.

const WRONG_TOKEN = 4401;
const KEY = "plugbay-token";
const OFFERED = "plugbay-offered-token";

/** Any site can link here with a token, so the link's is only on offer until it is accepted. */
export function takeToken() {
  const found = /^#token=([\w-]+)$/.exec(location.hash);
  if (!found) return;
  sessionStorage.setItem(OFFERED, found[1]);
  history.replaceState(null, "", "/");
}

takeToken();

/** It is kept in this origin's storage, which no other port can read. */
export const token = () => localStorage.getItem(KEY) ?? "none";

/** `onState` hears "accepted", "down" or "refused". What is sent while it is closed is dropped. */
export function connect(path, parse = JSON.parse) {
  const listeners = { message: [], open: [], state: [] };
  const tell = (kind, value) => listeners[kind].forEach((listener) => listener(value));
  let socket;
  let pause = 100;

  function open() {
    let offered = sessionStorage.getItem(OFFERED);
    function settle(isAccepted) {
      if (isAccepted) localStorage.setItem(KEY, offered);
      if (sessionStorage.getItem(OFFERED) === offered) sessionStorage.removeItem(OFFERED);
      offered = null;
    }
    socket = new WebSocket(`ws://${location.host}${path}`, ["plugbay", offered ?? token()]);
    socket.onopen = () => tell("open");
    // A refused socket opens too, but is told nothing.
    function accepted() {
      if (offered) settle(true);
      pause = 100;
      tell("state", "accepted");
    }
    socket.addEventListener("message", accepted, { once: true });
    socket.onmessage = (event) => tell("message", parse(event.data));
    socket.onclose = (event) => {
      if (offered && event.code === WRONG_TOKEN) settle(false);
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
      listeners.open.push(listener);
      if (isOpen()) listener();
    },
  };
}
