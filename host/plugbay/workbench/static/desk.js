// The app windows. The shell gives an element to draw in, and its socket to the desk.

export function mount(element, { send, onMessage, onOpen }) {
  onOpen(() => send({ type: "hello" }));
  onMessage((message) => {
    if (message.type === "desk") element.textContent = `${message.apps.length} apps`;
  });
}
