// The Node client against `plugbay bridge`: node bridge_client.mjs COMMAND

import assert from "node:assert/strict";
import { Plugbay, file } from "../../clients/node/plugbay.mjs";

const host = await Plugbay.start(`"${process.argv[2]}" bridge`);
const call = (tool, args, more, onEvent) => host.request("call", { tool, arguments: args, ...more }, onEvent);

assert.equal((await call("pkg/add", { a: 20, b: 22 })).value, 42);
assert.equal((await call("pkg/add", { a: "20", b: 22 })).error.code, "invalid_arguments");
assert.equal((await call("pkg/add", { a: 2n ** 53n, b: 1 })).value, 2n ** 53n + 1n);
await assert.rejects(call("pkg/add", { a: NaN, b: 1 }), TypeError);
await assert.rejects(host.request("remove", { ref: "absent" }), { code: "unknown_package" });

const value = [-(2n ** 63n), 1e300, 0.12345678901234566, '\\":12345678901234567890', "é\u2028".repeat(1e5), 2 ** 60];
assert.deepEqual((await call("pkg/echo", { value })).value, { value: [...value.slice(0, -1), 2n ** 60n] });

const asked = await call("pkg/send", { to: "ann" });
assert.equal((await host.request("answer", { call_id: asked.id, answer: { approved: true } })).value, "sent to ann");

for (const times of [1, 2 ** 20]) {
  const receipt = await call("pkg/reverse", { times }, { documents: [file("a", [255, 0])], track: "cloud" });
  assert((await host.read(receipt, receipt.documents[0])).equals(Buffer.alloc(2 * times, Buffer.from([0, 255]))));
  assert.equal((await host.read(receipt, "out/a")).length, 2 * times);
  await assert.rejects(host.read(receipt, "absent"), { code: "unknown_call" });
}

const broken = () => {
  throw new RangeError("in the callback");
};
await assert.rejects(call("pkg/count", {}, {}, broken), RangeError);

const cancel = () => host.request("cancel", { call_id: "node" });
assert.equal((await call("pkg/wait", { mark: "node" }, { call_id: "node" }, cancel)).status, "cancelled");

await host.close();
await assert.rejects(host.request("tools"), { code: "bridge_failed", message: /exited with code 0/ });
await assert.rejects(Plugbay.start(["no-such-program"]), { code: "ENOENT" });
console.log("done");
