// Usage: node perfetto_rpc.js ENGINE_FOLDER <REQUESTS >REPLIES
// Runs the web worker that holds Perfetto's trace processor on one stream of its RPC messages.
const { readFileSync } = require("fs");
const { basename, join } = require("path");
const { runInThisContext } = require("vm");

const { argv, stdout } = process;
const read = (name) => readFileSync(join(argv[2], basename(name)));
const requests = new Uint8Array(readFileSync(0));

globalThis.self = globalThis;
globalThis.location = { href: "file:///worker" };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
  open(_method, url) { this.response = new Uint8Array(read(url)).buffer; }
  send() {}
};
console.log = console.error;

// While it loads, the worker must not notice Node. It keeps its bridge in a local constant.
const node = process;
globalThis.process = undefined;
runInThisContext(String(read("engine_bundle.js")).replace("const wasmBridge =", "$& self.bridge ="));
globalThis.process = node;

self.bridge.whenInitialized.then(() => {
  const port = { postMessage: (reply) => stdout.write(Buffer.from(reply)) };
  self.bridge.initialize(port);
  port.onmessage({ data: requests });
});
