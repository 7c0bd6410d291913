// Asking the host, and hearing from it.

import { h } from "./dom.js";
import { connect, token } from "./socket.js";

const LOST = {
  code: "disconnected",
  message: "The workbench did not answer.",
  hint: "Anything that had begun is in the journal.",
};
const LONGEST = 20 << 20; // Characters, of up to three bytes each.

/** An integer that a Number would round keeps its digits, for JSON.stringify to write back. */
function exactly(key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context ? JSON.rawJSON(context.source) : value;
}

const socket = connect("/api", (text) => JSON.parse(text, /\d{16}/.test(text) ? exactly : null));
const waiting = new Map();
const listeners = new Map();
let numbers = 0;

export const { onOpen, onState } = socket;

/** `onEvent(name, fields)` hears what this request reports before its result. */
export function ask(method, params = {}, onEvent = null) {
  return new Promise((resolve, reject) => {
    const id = ++numbers;
    if (JSON.stringify(params).length > LONGEST) {
      reject({ code: "too_large", message: "That is over 20 Mi characters.", hint: "Use a file." });
    } else if (socket.send({ jsonrpc: "2.0", id, method, params })) {
      waiting.set(id, { resolve, reject, onEvent });
    } else reject(LOST);
  });
}

export const on = (event, listener) => listeners.set(event, listener);

socket.onMessage(({ id, method, params, result, error }) => {
  if (method) {
    waiting.get(params.request)?.onEvent?.(method, params);
    return listeners.get(method)?.(params);
  }
  const request = waiting.get(id);
  waiting.delete(id);
  return error ? request?.reject(error.data) : request?.resolve(result);
});

socket.onState((state) => {
  if (state === "accepted") return;
  for (const request of waiting.values()) request.reject(LOST);
  waiting.clear();
});

/** Call `refresh` about once a second, while the tab can be seen. One never overlaps the next. */
export async function keepFresh(refresh) {
  if (!document.hidden) await refresh().catch(() => {}); // The shell says when the host is away.
  setTimeout(() => keepFresh(refresh), 1000);
}

/** The browser streams the file from disk. Gives the key by which one request can use it. */
export function upload(file, { onProgress, signal }) {
  return new Promise((resolve, reject) => {
    if (file.size > 4 * 1024 ** 3) {
      return reject({ code: "too_large", message: `${file.name} is over 4 GiB.` });
    }
    const request = new XMLHttpRequest(); // `fetch` cannot report an upload's progress.
    request.open("POST", `/upload?name=${encodeURIComponent(file.name)}`);
    request.setRequestHeader("Authorization", `Bearer ${token()}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) =>
      onProgress({ done: loaded, total, message: `Uploading ${file.name}` });
    request.onerror = () =>
      reject({
        message: `${file.name} was not uploaded.`,
        hint: "If it changed, choose it again.",
      });
    request.onload = () =>
      request.response?.upload
        ? resolve(request.response.upload)
        : reject(request.response ?? LOST);
    request.onabort = () => reject({ message: "The upload was cancelled." });
    signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

export async function uploadAll(files, watching) {
  const keys = [];
  for (const file of files) keys.push(await upload(file, watching));
  return keys;
}

export async function download(params) {
  h("a", { href: await ask("call.download", params), download: true }).click();
}
