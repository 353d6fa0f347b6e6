import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { join } from "node:path";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { http, tcp } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { generation } from "../support/action-context";
import { folder, freePort, listen } from "../support/action-fixtures";

const gen = generation();
const serve = async (answer) => `http://127.0.0.1:${await listen(createServer(answer))}`;
const message = async (action) => {
  const error = await gen.error(action);
  expect(ChangeoverError.is(error), "a check must go on polling").toBe(false);
  return error.message;
};

test("checks the status, the body and headers, and says what it saw", async () => {
  const url = await serve((request, response) => {
    response.writeHead(Number(request.url.slice(1)) || 200, { "X-Release": "v1.2", Location: "/login" });
    response.end("state:\nstarting");
  });
  const passing = { status: [200, 204], body: /STATE:\s+start/i, responseHeaders: { "x-release": "v1" } };
  expect(await gen.run(http.get(url, passing))).toEqual({ status: 200, body: "state:\nstarting" });
  expect(await gen.run(http.get(`${url}/429`, { status: 429, body: "start" }))).toMatchObject({ status: 429 });
  expect(await message(http.get(`${url}/503`))).toMatch(/503, not 2xx\. The body was: state: starting$/);
  expect(await message(http.get(`${url}/302`))).toMatch(/redirects to \/login/);
  expect(await message(http.get(url, { body: "ready" }))).toMatch(/without "ready"/);
  expect(await message(http.get(url, { body: /^ready/ }))).toMatch(/nothing matches \/\^ready\//);
  expect(await message(http.get(url, { responseHeaders: { "X-Release": "v2" } }))).toMatch(/is "v1.2", without "v2"/);
  expect(await message(http.get(url, { responseHeaders: { ETag: "" } }))).toMatch(/no ETag header/);
});

test("each check opens a new connection", async () => {
  const sockets = new Set();
  const url = await serve((request, response) => response.end(String(sockets.add(request.socket).size)));
  await gen.run(http.get(url));
  expect((await gen.run(http.get(url))).body).toBe("2");
});

test("credentials are sent and masked, and stay out of errors", async () => {
  const seen = [];
  const url = await serve((request, response) => response.writeHead(seen.push(request.headers) && 403).end());
  expect(await message(http.get(`${url.replace("//", "//me:hush%40@")}/?token=hush`))).not.toContain("hush");
  await message(http.get(url, { headers: { Authorization: "Bearer abc123\n" } }));
  expect(seen.map((headers) => headers.authorization)).toEqual([`Basic ${btoa("me:hush@")}`, "Bearer abc123"]);
  expect([...gen.masked]).toEqual(expect.arrayContaining(["hush@", btoa("me:hush@"), "abc123"]));
});

test("connectTo tests a server under its public name, with a private CA", async () => {
  const cwd = folder();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test";
  execFileSync("openssl", [...request.split(" "), "-addext", "subjectAltName=DNS:shop.test"], { cwd, stdio: "ignore" });
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(cwd, name), "utf8"));
  const server = createSecureServer({ key, cert }, ({ headers, socket }, response) =>
    response.end(`${headers.host} ${socket.servername}`),
  );
  const connectTo = `[::1]:${await listen(server, "::1")}`;
  const ca = cert.replaceAll("\n", "\\n");
  expect((await gen.run(http.get("https://shop.test/", { connectTo, ca }))).body).toBe("shop.test shop.test");
  expect(await message(http.get("https://shop.test/", { connectTo }))).toMatch(/not trusted.*private CA/);
  expect(await message(http.get("https://other.test/", { connectTo, ca }))).toMatch(/not in the cert's altnames/);
});

test("a server that is down, stalls, hangs up or never ends does not hold the check", async () => {
  const url = await serve((request, response) => {
    if (request.url === "/endless") return response.write(Buffer.alloc(9e6, "x"));
    if (request.url === "/silent") return response.flushHeaders();
    if (request.url !== "/cut") response.setHeader("content-length", 100);
    response.write("half", () => request.url === "/cut" && response.destroy());
  });
  expect(await message(http.get(`http://127.0.0.1:${await freePort()}`))).toMatch(/Nothing is listening/);
  expect(await message(http.get(url, { requestTimeout: "100ms" }))).toMatch(/no complete answer in 100ms/);
  expect(await message(http.get(`${url}/silent`, { requestTimeout: "100ms" }))).toMatch(/no complete answer/);
  expect(await message(http.get(`${url}/cut`))).toMatch(/closed the connection/);
  expect((await gen.run(http.get(`${url}/endless`))).body).toHaveLength(4096);
  expect((await gen.error(http.get(url), AbortSignal.timeout(50))).name).toBe("TimeoutError");
});

test.each([
  ["gzip", { "content-encoding": "gzip" }, gzipSync("Café")],
  ["deflate", { "content-encoding": "deflate" }, deflateSync("Café")],
  ["Brotli within gzip", { "content-encoding": "br, GZIP" }, gzipSync(brotliCompressSync("Café"))],
  ["Latin-1", { "content-type": "text/html; charset=ISO-8859-1" }, Buffer.from("Café", "latin1")],
  ["an unknown character set", { "content-type": "text/html; charset=none" }, "Café"],
  ["100 kB of headers", { link: "x".repeat(100_000) }, "Café"],
])("an answer in %s is read as a browser reads it", async (_, headers, body) => {
  const url = await serve((_request, response) => {
    response.writeEarlyHints({ link: "</a.css>; rel=preload" });
    response.writeHead(200, headers).end(body);
  });
  expect(await gen.run(http.get(url, { body: "Café", responseHeaders: headers }))).toEqual({
    status: 200,
    body: "Café",
  });
});

test("a packed body may be empty or huge, but not garbage", async () => {
  const bodies = { "/empty": "", "/huge": gzipSync(Buffer.alloc(20e6, "x")), "/garbage": "Welcome" };
  const url = await serve(({ url }, response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(bodies[url]),
  );
  expect((await gen.run(http.get(`${url}/empty`))).body).toBe("");
  expect((await gen.run(http.get(`${url}/huge`))).body).toHaveLength(4096);
  expect(await message(http.get(`${url}/garbage`))).toMatch(/not compressed as it says/);
});

test.each([
  ["text/event-stream", "1h"],
  ["text/plain", "2s"],
])("a stream of %s passes once it has shown what is expected", async (type, requestTimeout) => {
  const url = await serve(({ url }, response) => {
    response.writeHead(url === "/down" ? 503 : 200, { "content-type": type }).write("data: starting\n\n");
    setTimeout(() => response.write("data: ready\n\n"), 50);
  });
  const [, , down] = await Promise.all([
    gen.run(http.get(url, { requestTimeout })),
    gen.run(http.get(url, { requestTimeout, body: "ready" })),
    message(http.get(`${url}/down`, { requestTimeout, body: "never" })),
  ]);
  expect(down).toMatch(/503, not 2xx/);
  expect(await message(http.get(url, { body: "never", requestTimeout: "200ms" }))).toMatch(/no complete answer/);
});

test("tcp.connect passes only when the port accepts", async () => {
  const port = await listen(createServer(), "::1");
  await gen.run(tcp.connect("[::1]", port));
  expect(gen.log).toContain(`[::1]:${port} accepts connections`);
  expect(await message(tcp.connect("127.0.0.1", await freePort()))).toMatch(/Nothing is listening on 127.0.0.1:\d+/);
});
