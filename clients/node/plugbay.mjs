// A client of `plugbay bridge`, for Node 18 and later. It has no dependencies: copy it.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";

const PROTOCOL = 1;

export class PlugbayError extends Error {
  constructor({ message, data = {} }) {
    super(message);
    this.code = data.code;
    this.hint = data.hint;
  }
}

/** A file for `documents`, `files` or `archive`. */
export function file(name, content) {
  return { name, base64: Buffer.from(content).toString("base64") };
}

export class Plugbay {
  #child;
  #closed;
  #failure;
  #next = 1;
  #waiting = new Map();

  /** `command` is an array, or a string of words that may be quoted. On Windows, pass ["wsl", "plugbay", "bridge"]. */
  static async start(command = ["plugbay", "bridge"], options = {}) {
    const host = new Plugbay(command, options);
    await host.request("initialize", { protocol: PROTOCOL }).catch(async (error) => {
      await host.close();
      throw error;
    });
    return host;
  }

  constructor(command, options) {
    const [program, ...args] = typeof command === "string" ? words(command) : command;
    this.#child = spawn(program, args, { ...options, stdio: ["pipe", "pipe", "inherit"] });
    this.#child.stdin.on("error", () => {}); // Its exit is reported below.
    let unfinished = ""; // Not readline, which in newer versions also ends a line at U+2028.
    this.#child.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = text.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines) this.#receive(line);
    });
    this.#closed = once(this.#child, "close").then(
      ([code]) => this.#end(failure("bridge_failed", `the bridge exited with code ${code}`)),
      (error) => this.#end(error),
    );
  }

  /** Call any method. `onEvent(name, params)` gets its progress, output, steps or chunks. */
  request(method, params = {}, onEvent = undefined) {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = this.#next++;
      const message = { jsonrpc: "2.0", id, method, params: onEvent ? { ...params, events: true } : params };
      const line = stringify(message);
      this.#waiting.set(id, { resolve, reject, onEvent });
      this.#child.stdin.write(line + "\n");
    });
  }

  /** The bytes of one of a receipt's documents, given as its entry or its name. */
  async read(receipt, document) {
    const entry = typeof document === "string" ? receipt.documents.find((each) => each.name === document) : document;
    if (!entry) throw failure("unknown_call", `the call ${receipt.id} has no document ${document}`);
    const { name, base64 } = entry;
    if (base64 !== undefined) return Buffer.from(base64, "base64");
    const chunks = [];
    const where = { call_id: receipt.id, track: receipt.track, account: receipt.account, name };
    await this.request("document", where, (_, chunk) => chunks.push(Buffer.from(chunk.base64, "base64")));
    return Buffer.concat(chunks);
  }

  /** Cancel what is in flight, and wait for the host to exit. */
  async close() {
    this.#child.stdin.end();
    await this.#closed;
  }

  #receive(line) {
    const { id, result, error, method, params } = parse(line);
    if (method) return void this.#notify(method, params);
    const waiter = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) waiter?.reject(new PlugbayError(error));
    else waiter?.resolve(result);
  }

  async #notify(name, params) {
    const waiter = this.#waiting.get(params.request);
    try {
      await waiter?.onEvent?.(name, params);
    } catch (error) {
      this.#waiting.delete(params.request);
      waiter.reject(error);
    }
  }

  #end(error) {
    this.#failure = error;
    for (const { reject } of this.#waiting.values()) reject(error);
    this.#waiting.clear();
  }
}

function failure(code, message) {
  return new PlugbayError({ message, data: { code } });
}

function words(command) {
  const found = command.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return found.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}

// An integer that a Number would round crosses as a BigInt. On the way it is a marked string.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

function stringify(message) {
  return JSON.stringify(message, exactly).replace(MARKED, "$1");
}

function parse(line) {
  if (!/[:,[]-?\d{16}/.test(line)) return JSON.parse(line);
  let quoted = false;
  const marked = line.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') quoted = !quoted;
    const isLong = !quoted && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLong ? `"${MARK}${token}"` : token;
  });
  const unmark = (_, value) => (value?.startsWith?.(MARK) ? BigInt(value.slice(MARK.length)) : value);
  return JSON.parse(marked, unmark);
}

// JSON.stringify would send NaN and Infinity as null, and 2 ** 60 with zeros for its last digits.
function exactly(key, value) {
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${key} is ${value}`);
  const isLong = Number.isInteger(value) && !Number.isSafeInteger(value) && value >= -(2 ** 63) && value < 2 ** 64;
  return typeof value === "bigint" || isLong ? MARK + BigInt(value) : value;
}
