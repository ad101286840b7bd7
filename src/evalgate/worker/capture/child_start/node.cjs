// Any Node that a step starts runs this first, as `programs.py` puts it in NODE_OPTIONS.
// A model call through fetch is put to the watcher, as `children.py` does for Python. One made
// in another way is reported, and so is each program that is started.
"use strict";
const threads = require("worker_threads");

const VARIABLES = ["EVALGATE_WATCHER", "PYTHONPATH", "NODE_OPTIONS"];
VARIABLES.push("EVALGATE_WATCHED_URLS", "EVALGATE_PAID_URLS");
const given = { ...process.env };
const [port, password] = (given.EVALGATE_WATCHER || "").split(":");
const modelUrl = new RegExp(given.EVALGATE_WATCHED_URLS);
const paidUrl = new RegExp(given.EVALGATE_PAID_URLS);
const connect = (to) => require("net").connect(Number(to), "127.0.0.1").setNoDelay();
const OVER = { do: "pass" }; // this process has outlived its watcher

function encode({ body, ...head }) {
  const line = `${JSON.stringify({ ...head, password })}\n`;
  return body ? Buffer.concat([Buffer.from(`\x01${body.length} ${line}`), body]) : line;
}

// Waits until the watcher has it, as this process may block or exit next. That takes a thread.
let reporter;
function report(message) {
  if (!reporter) {
    const options = { env: {}, execArgv: [], workerData: { evalgatePort: port } };
    (reporter = new threads.Worker(__filename, options)).unref();
  }
  const done = new Int32Array(new SharedArrayBuffer(4));
  reporter.postMessage({ line: encode(message), done });
  Atomics.wait(done, 0, 0, 30000);
}

function sendReports(to) {
  threads.parentPort.on("message", ({ line, done }) => {
    const finish = () => Atomics.notify(done, 0, Atomics.store(done, 0, 1));
    connect(to).on("error", finish).on("close", finish).resume().write(line);
  });
}

// One call's connection. The watcher closes it once it has the whole call.
function openCall() {
  const socket = connect(port).on("error", () => {});
  const closed = new Promise((resolve) => socket.on("close", resolve));
  let [held, wake] = [Buffer.alloc(0), null];
  socket.on("data", (chunk) => {
    held = Buffer.concat([held, chunk]);
    const start = held.indexOf("\n") + 1;
    const [, length, line] = /^(?:\x01(\d+) )?(.*)/.exec(held.toString("latin1", 0, start));
    const end = start + Number(length || 0);
    if (!start || held.length < end) return;
    wake({ ...JSON.parse(line), body: length && held.subarray(start, end) });
    held = held.subarray(end);
  });
  const tell = (message) => socket.write(encode(message));
  const ask = (message) => {
    tell(message);
    return Promise.race([new Promise((resolve) => (wake = resolve)), closed.then(() => OVER)]);
  };
  const end = (how, details) => {
    const usual = { body: Buffer.alloc(0), problem: "", was_sent: false, was_waiting: false };
    if (socket.writable) socket.end(encode({ event: "end", how, ...usual, ...details }));
    return closed;
  };
  return { tell, ask, end };
}

// Passes each piece on as it comes, and ends only once the watcher has the copy.
function copied(response, call, signal) {
  const [reader, pieces] = [response.body.getReader(), []];
  const end = (how, problem = "") => {
    process.off("exit", leave);
    return call.end(how, { body: Buffer.concat(pieces), was_sent: true, problem });
  };
  const leave = () => end("left");
  process.setMaxListeners(0).on("exit", leave);
  const pull = async (stream) => {
    const { done, value } = await reader.read().catch(async (error) => {
      await end(signal.aborted ? "left" : "broken", String(error));
      throw error;
    });
    if (done) {
      await end("read");
      stream.close();
      if (stream.byobRequest) stream.byobRequest.respond(0);
    } else {
      pieces.push(Buffer.from(value));
      stream.enqueue(value);
    }
  };
  const cancel = (reason) => Promise.all([leave(), reader.cancel(reason)]);
  const body = new ReadableStream({ type: "bytes", pull, cancel }, { highWaterMark: 2 ** 30 });
  return Object.defineProperty(new Response(body, response), "url", { value: response.url });
}

async function watchedFetch(original, request, options) {
  const { url, signal } = request;
  const [call, body] = [openCall(), Buffer.from(await request.arrayBuffer())];
  const headers = Object.fromEntries(request.headers);
  delete headers["content-length"];
  const send = (to) =>
    original(to.url || url, { ...options, method: "POST", headers, signal, body: to.body || body });
  let answer = await call.ask({ event: "request", url, headers, body, blocking: false });
  while (answer.do === "send") {
    let response;
    try {
      response = await send(answer);
    } catch (error) {
      const failed = { event: "failed", cause: "unreachable", problem: String(error.cause) };
      if (/UND_ERR_SOCKET|ECONNRESET/.test((error.cause || {}).code)) failed.cause = "damaged";
      if (!signal.aborted && (answer = await call.ask(failed)).do !== "deliver") continue;
      await call.end("left", { was_sent: true, was_waiting: true });
      throw error;
    }
    const reply = { status: response.status, headers: Object.fromEntries(response.headers) };
    if (response.status < 400 && response.body) {
      call.tell({ event: "opened", ...reply });
      return copied(response, call, signal);
    }
    const said = Buffer.from(await response.clone().arrayBuffer().catch(() => ""));
    answer = await call.ask({ event: "refused", ...reply, body: said });
    if (answer.do === "deliver") return call.end("left").then(() => response);
  }
  await call.end("left");
  if (answer.do !== "reply") return send({});
  const kind = { "content-type": answer.content_type };
  return new Response(answer.body, { status: answer.status, headers: kind });
}

function watchRequests() {
  const channels = require("diagnostics_channel");
  const inFetch = new (require("async_hooks").AsyncLocalStorage)();
  const isModelCall = (method, url) => /^post$/i.test(method) && modelUrl.test(url);
  // A WebSocket counts for as long as this process runs.
  const note = (method, url, agent = "", isSocket = false) => {
    const isPaid = (isSocket || /^post$/i.test(method)) && paidUrl.test(`${url} ${agent}`);
    if ((isPaid || isModelCall(method, url)) && !inFetch.getStore()) {
      report({ event: "posted", url, agent, pid: isSocket ? process.pid : 0 });
    }
  };
  channels.subscribe("undici:request:create", ({ request }) => {
    const [, agent] = /user-agent(?:: |,)(.*)/i.exec(String(request.headers)) || [];
    note(request.method, `${request.origin}${request.path}`, agent, Boolean(request.upgrade));
  });
  wrap(require("http").ClientRequest.prototype, "end", function (end, ...rest) {
    const [url, agent] = [`${this.protocol}//${this.host}${this.path}`, this.getHeader("user-agent")];
    note(this.method, url, agent, this.hasHeader("upgrade"));
    return end(...rest);
  });
  wrap(require("http2"), "connect", (open, origin, ...rest) =>
    wrap(open(origin, ...rest), "request", (request, headers, ...more) => {
      if (headers) note(headers[":method"], `${origin}${headers[":path"]}`);
      return request(headers, ...more);
    }),
  );
  if (!globalThis.fetch) return;
  wrap(globalThis, "fetch", async (original, target, options) => {
    const { url = String(target), method } = target || {};
    if (inFetch.getStore() || !isModelCall((options && options.method) || method, url)) {
      return original(target, options);
    }
    const marked = (...rest) => inFetch.run(true, original, ...rest);
    return watchedFetch(marked, new Request(target, options), options);
  });
}

// Returns the environment to start a program with. It may have been given one of its own.
function starting(argv, environment, cwd) {
  const env = { ...environment };
  for (const name of VARIABLES) env[name] = env[name] || given[name];
  report({ event: "started", argv, env, cwd: String(cwd || process.cwd()), pid: process.pid });
  return env;
}

function watchPrograms() {
  const processes = require("child_process");
  wrap(processes.ChildProcess.prototype, "spawn", (spawn, options) => {
    const pairs = (options.envPairs || []).map((pair) => /^([^=]*)=([^]*)/.exec(pair).slice(1));
    const argv = [options.file, ...options.args.slice(1)];
    const env = starting(argv, Object.fromEntries(pairs), options.cwd);
    return spawn({ ...options, envPairs: Object.entries(env).map((pair) => pair.join("=")) });
  });
  for (const name of ["spawnSync", "execFileSync", "execSync"]) {
    wrap(processes, name, (run, file, ...rest) => {
      const words = Array.isArray(rest[0]) ? rest[0] : [];
      const options = rest.find((each) => each && !Array.isArray(each)) || {};
      const inShell = name === "execSync" || options.shell;
      const argv = inShell ? ["sh", "-c", [file, ...words].join(" ")] : [file, ...words];
      const env = starting(argv.map(String), options.env || process.env, options.cwd);
      return run(file, ...(name === "execSync" ? [] : [words]), { ...options, env });
    });
  }
}

// `around` is given the original first. Returns the owner.
function wrap(owner, name, around) {
  const original = owner[name];
  owner[name] = function (...rest) {
    return around.call(this, original.bind(this), ...rest);
  };
  Object.defineProperties(owner[name], Object.getOwnPropertyDescriptors(original));
  return owner;
}

if (threads.workerData && threads.workerData.evalgatePort) {
  sendReports(threads.workerData.evalgatePort);
} else if (port && parseInt(process.versions.node, 10) < 18) {
  report({ event: "started", argv: ["node"], env: {}, cwd: ".", pid: process.pid });
} else if (port) {
  watchRequests();
  watchPrograms();
  require("module").syncBuiltinESMExports();
}
