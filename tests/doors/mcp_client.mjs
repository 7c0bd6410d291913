// The official TypeScript client against `plugbay mcp`: node mcp_client.mjs MODE COMMAND|URL [TOKEN]

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, where, Authorization] = process.argv.slice(2);
const client = new Client(
  { name: "test", version: "1" },
  { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } },
);
const answers = [{ approved: true }, { approved: false }, { name: "Ann" }, { action: "keep", rows: ["0"] }];
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: answers.shift() }));
await client.connect(
  Authorization
    ? new StreamableHTTPClientTransport(new URL(where), { requestInit: { headers: { Authorization } } })
    : new StdioClientTransport({ command: where, args: ["mcp"], env: process.env }),
);
const call = (name, args = {}, options = {}) => client.callTool({ name, arguments: args }, options);
const value = async (...given) => (await call(...given)).structuredContent;

try {
  for (const _ of [1, 2]) {
    assert((await client.listTools()).tools.some((tool) => tool.name === "pkg__add"));
    assert.deepEqual(await value("pkg__tree"), { result: [[], [[]]] });
    assert.deepEqual(await value("pkg__other_tree"), { result: [[]] });
  }
  assert.deepEqual(await value("pkg__add", { a: 20, b: 22 }), { result: 42 });
  assert.match((await call("pkg__add", { a: "20", b: 22 })).content[0].text, /^invalid_arguments/);
  assert.deepEqual(await value("pkg__send", { to: "ann" }), { result: "sent to ann" });
  assert.match((await call("pkg__send", { to: "bob" })).content[0].text, /^denied/);
  assert.deepEqual(await value("pkg__greet"), { form: { name: "Ann" }, table: { action: "keep", rows: [0] } });

  const stop = new AbortController();
  const options = { signal: stop.signal, onprogress: () => stop.abort() };
  await assert.rejects(call("pkg__wait", { mark: "typescript" }, options));
  console.log(client.getNegotiatedProtocolVersion());
  // The connection stays open until the test has seen that the call ended.
  for await (const _ of process.stdin);
} finally {
  await client.close();
}
