import { execFile } from "node:child_process";
import { createHash, sign, X509Certificate } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { download } from "../../src/actions/lookups/download.js";
import { commitOf } from "../../src/actions/lookups/git.js";
import { imageDigest } from "../../src/actions/lookups/image.js";
import { parseImageName } from "../../src/actions/lookups/image-name.js";
import { contentDigest } from "../../src/actions/lookups/url.js";
import { generation } from "../support/action-context.js";
import { folder, listen } from "../support/action-fixtures.js";
import { startCloud } from "../support/lab.js";
import { startRegistry } from "../support/registry.js";
import { serve } from "../support/watcher.js";

const run = async (program, args, cwd?) => (await promisify(execFile)(program, args, { cwd })).stdout.trim();
const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const masked = [];
const context = { signal: new AbortController().signal, mask: (secret) => masked.push(secret) };
const basic = (login) => `Basic ${btoa(login)}`;

test.each([
  ["debian", "registry-1.docker.io library/debian latest"],
  ["docker.io/debian:12.4", "registry-1.docker.io library/debian 12.4"],
  ["index.docker.io/grafana/loki:3", "registry-1.docker.io grafana/loki 3"],
  ["ghcr.io/acme/team/app", "ghcr.io acme/team/app latest"],
  ["localhost/app:1", "localhost app 1"],
  ["[::1]:5000/app", "[::1]:5000 app latest"],
  ...[
    "",
    "Debian",
    "a/../b",
    "app:",
    "https://host/app",
    "me:word@host/app",
    `app@sha256:${sha256("")}`,
    "h:99999/app",
  ].map((text) => [text, undefined]),
])("the image name %j", (text, parts) => {
  const image = parseImageName(text);
  expect(image && `${image.registry} ${image.repository} ${image.tag}`).toBe(parts);
});

test("a look-up goes through the proxy that the environment names, unless NO_PROXY has its host", async () => {
  const direct = await listen(createServer((_, response) => response.end("direct")));
  const asked = [];
  const proxy = createServer((request, response) => response.end(`proxied ${request.url}`));
  proxy.on("connect", (request, socket) => socket.end(`HTTP/1.1 ${asked.push(request.url) && 403} No\r\n\r\n`));
  const address = `http://127.0.0.1:${await listen(proxy)}`;
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ["http_proxy", "https_proxy"]) vi.stubEnv(name, address);
  vi.stubEnv("no_proxy", "nothing.test");
  const url = `http://127.0.0.1:${direct}/a`;
  expect(await contentDigest(url, {}, context)).toBe(sha256(`proxied ${url}`));
  await expect(contentDigest(url.replace("http", "https"), {}, context)).rejects.toThrow(/403/);
  expect(asked).toEqual([`127.0.0.1:${direct}`]);
  for (const exempt of ["127.0.0.1", "nothing.test, 127.0.0.0/8"]) {
    vi.stubEnv("no_proxy", exempt);
    expect(await contentDigest(url, {}, context)).toBe(sha256("direct"));
  }
  for (const name of ["http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  vi.stubEnv("all_proxy", address.replace("http://", ""));
  expect(await contentDigest(url, {}, context)).toBe(sha256(`proxied ${url}`));
});

/** A token server in Docker's format, and the settings of a registry that trusts it. Anyone may pull "open". */
async function tokenServer({ folder, gateway }) {
  const [key, certificate] = [join(folder, "token.key"), join(folder, "token.pem")];
  await run("openssl", [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-subj",
    "/CN=tokens",
    "-keyout",
    key,
    "-out",
    certificate,
  ]);
  const x5c = [new X509Certificate(readFileSync(certificate)).raw.toString("base64")];
  const origin = await serve((request, response) => {
    const { authorization } = request.headers;
    if (authorization && authorization !== basic("me:open sesame")) return response.writeHead(401).end();
    const query = new URL(request.url, origin).searchParams;
    const [type, name, actions] = query.get("scope").split(":");
    const now = Math.floor(Date.now() / 1000);
    const access = authorization || name === "open" ? [{ type, name, actions: actions.split(",") }] : [];
    const claims = { iss: "tests", aud: query.get("service"), nbf: now - 10, exp: now + 300, access };
    const body = [{ typ: "JWT", alg: "RS256", x5c }, claims]
      .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
      .join(".");
    response.end(
      JSON.stringify({
        token: `${body}.${sign("sha256", Buffer.from(body), readFileSync(key)).toString("base64url")}`,
      }),
    );
  }, gateway);
  return { token: { realm: `${origin}/token`, service: "the registry", issuer: "tests", rootcertbundle: certificate } };
}

test("an image's digest, from a real registry", async () => {
  const cloud = await startCloud({ bare: true });
  const registry = await startRegistry(cloud);
  const guarded = await startRegistry(cloud, { storage: registry.storage, auth: await tokenServer(cloud) });
  const digest = (name, options = {}, { host } = registry) =>
    imageDigest(parseImageName(`${host}/${name}`), { insecure: true, ...options }, context);
  const push = async (name) => (await registry.push(name, { name })).digest;
  const [open, amd, arm, newArm] = await Promise.all(["open", "app:amd", "app:arm", "app:newer"].map(push));

  const index = await registry.pushIndex("app:all", { "linux/arm64/v8": arm, "linux/amd64": amd });
  expect(await digest("app:all")).toBe(index);
  expect(await digest("app:all", { platform: "linux/arm64" })).toBe(arm);
  await registry.pushIndex("app:all", { "linux/arm64/v8": newArm, "linux/amd64": amd });
  expect(await digest("app:all", { platform: "linux/arm64" })).toBe(newArm);
  const methods = [];
  const note = ({ request }) => methods.push(request.method);
  subscribe("undici:request:create", note);
  expect(await digest("app:all", { platform: "linux/amd64" })).toBe(amd);
  expect(methods).toEqual(["HEAD"]);
  unsubscribe("undici:request:create", note);
  const native = `linux/${process.arch === "x64" ? "amd64" : process.arch}`;
  expect(await digest("app:amd", { platform: native })).toBe(amd);
  await expect(digest("app:amd", { platform: "linux/s390x" })).rejects.toThrow(`no linux/s390x, only ${native}`);
  await expect(digest("app:all", { platform: "linux/s390x" })).rejects.toThrow("only linux/arm64/v8, linux/amd64");
  await expect(digest("app:none")).rejects.toThrow("no such image or tag");
  await expect(digest("open", { insecure: undefined })).rejects.toThrow("Does it speak plain HTTP?");

  const credentials = { username: "me", password: "open sesame" };
  expect(await digest("open", {}, guarded)).toBe(open);
  expect(await digest("app:all", { credentials, platform: "linux/amd64" }, guarded)).toBe(amd);
  expect(masked).toEqual(expect.arrayContaining(["open sesame", expect.stringMatching(/^eyJ/)]));
  await expect(digest("app:all", {}, guarded)).rejects.toThrow("wants credentials");
  await expect(digest("app:all", { credentials: { ...credentials, password: "wrong" } }, guarded)).rejects.toThrow(
    "refused the credentials",
  );

  // Docker's own settings: a stored login, a helper for one registry, and a login that has expired.
  const home = folder({
    "docker-credential-test": {
      executable: `#!/bin/sh\n[ "$(cat)" = ${guarded.host} ] && echo '{"Username":"me","Secret":"open sesame"}'`,
    },
  });
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv("DOCKER_CONFIG", home);
  vi.stubEnv("PATH", `${home}:${process.env.PATH}`);
  const withConfig = (config, name = "app:amd") => {
    writeFileSync(join(home, "config.json"), `\uFEFF${JSON.stringify(config)}\r\n`);
    return digest(name, {}, guarded);
  };
  const stored = (login) => ({ auths: { [`https://${guarded.host}/v2/`]: { auth: btoa(login) } } });
  expect(await withConfig(stored("me:open sesame"))).toBe(amd);
  expect(await withConfig({ credsStore: "missing", credHelpers: { [guarded.host]: "test" } })).toBe(amd);
  expect([await withConfig(stored("me:expired"), "open"), await withConfig({ credsStore: "missing" }, "open")]).toEqual(
    [open, open],
  );
  await expect(withConfig(stored("me:expired"))).rejects.toThrow("refused the login that `docker login` stored");
  await expect(withConfig({ credsStore: "missing" })).rejects.toThrow('"docker-credential-missing" was not found');

  const portal = await serve((_, response) => response.end("<h1>Log in to the network</h1>"));
  await expect(digest("app", {}, { host: new URL(portal).host })).rejects.toThrow("not an image's manifest");
});

test("a git ref's commit", async () => {
  const folder = mkdtempSync(join((await startCloud({ bare: true })).folder, "git-"));
  const git = (...args) => run("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], folder);
  const commit = (message) => git("commit", "--allow-empty", "-m", message).then(() => git("rev-parse", "HEAD"));
  await git("init", "--initial-branch=main");
  const first = await commit("first");
  await git("tag", "-a", "v1", "-m", "v1");
  await git("branch", "a/main");
  await git("tag", "both");
  const second = await commit("second");
  await git("branch", "both");
  const refs = ["HEAD", "main", "v1", "refs/tags/both"];
  expect(await Promise.all(refs.map((ref) => commitOf(folder, ref, context)))).toEqual([second, second, first, first]);
  await expect(commitOf(folder, "both", context)).rejects.toThrow("both a branch and a tag");
  await expect(commitOf(folder, "none", context)).rejects.toThrow('no branch or tag "none"');
  await expect(commitOf(`--upload-pack=touch ${folder}/ran`, "main", context)).rejects.toThrow();
  expect(existsSync(join(folder, "ran"))).toBe(false);

  await git("update-server-info");
  let processes = "";
  const origin = await serve(async ({ url, headers }, response) => {
    if (headers.authorization !== basic("me:p@ss-word")) return response.writeHead(401).end();
    processes += await run("sh", ["-c", "cat /proc/[0-9]*/cmdline; true"]);
    response.end(readFileSync(join(folder, ".git", url.replace(/\?.*/, ""))));
  });
  expect(await commitOf(origin.replace("//", "//me:p%40ss-word@"), "main", context)).toBe(second);
  expect(processes).toContain("remote-http");
  expect(processes).not.toContain("ss-word");
  await expect(commitOf(origin, "main", context)).rejects.toThrow("could not read Username");

  // The server takes one Authorization header, as GitHub does.
  const strict = await serve(({ url, rawHeaders }, response) => {
    const logins = rawHeaders.filter((_, index) => /^authorization$/i.test(rawHeaders[index - 1]));
    if (logins.length !== 1 || !["me:word", "a-token-as-the-user:", "ci:token"].map(basic).includes(logins[0]))
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    response.end(readFileSync(join(folder, ".git", url.replace(/\?.*/, ""))));
  });
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(folder, "settings"));
  const checkoutOfCi = `[http "${strict}/"]\nextraheader = AUTHORIZATION: ${basic("ci:token")}`;
  for (const [login, settings] of [
    ["me@", '[credential]\nhelper = "!echo password=word; :"'],
    ["a-token-as-the-user@", ""],
    ["", checkoutOfCi],
    ["me:word@", checkoutOfCi],
  ]) {
    writeFileSync(join(folder, "settings"), `${settings}\n`);
    expect(await commitOf(strict.replace("//", `//${login}`), "main", context)).toBe(second);
  }
  expect([masked.includes("me"), masked.includes("a-token-as-the-user")]).toEqual([false, true]);
});

test("a URL's content", async () => {
  const elsewhere = await serve(({ headers }, response) =>
    response.end(`${headers["private-token"]} ${headers.authorization} ${headers.accept}`),
  );
  const origin = await serve(({ url, headers }, response) => {
    if (url === "/away") return response.writeHead(302, { location: elsewhere }).end();
    if (url === "/loop") return response.writeHead(302, { location: "/loop" }).end();
    if (url === "/cut")
      return response.writeHead(200, { "content-length": 100 }).write("half", () => response.destroy());
    return response.writeHead(url === "/" ? 200 : 500).end(headers.authorization);
  });
  const withLogin = origin.replace("//", "//me:word@");
  expect(await contentDigest(withLogin, {}, context)).toBe(sha256(basic("me:word")));
  const headers = { "PRIVATE-TOKEN": "a token", Accept: "text/plain" };
  expect(await contentDigest(`${withLogin}/away`, headers, context)).toBe(sha256("undefined undefined text/plain"));
  await expect(contentDigest(`${origin}/down`, {}, context)).rejects.toThrow("answered 500");
  await expect(contentDigest(`${origin}/loop`, {}, context)).rejects.toThrow("without end");
  await expect(contentDigest(`${origin}/cut`, {}, context)).rejects.toThrow();
});

describe("a registry", () => {
  const announced = { "docker-content-digest": `sha256:${sha256("")}` };
  const lookUp = (origin, options = {}) => imageDigest(parseImageName(`${new URL(origin).host}/app`), options, context);

  test.each([
    (realm) => ['Basic realm="a, b"', `Bearer service="one",realm="${realm}"`],
    (realm) => [`bearer realm = "${realm}", service=one, Basic realm="other"`],
    (realm) => ["Negotiate", `Bearer realm="${realm}",service="one",scope="repository:app:pull,push"`],
  ])("may list its challenges in any order (%#)", async (challenges) => {
    const origin = await serve(({ url, headers }, response) => {
      if (url.startsWith("/token"))
        return response.end(JSON.stringify({ token: url.includes("service=one") ? "good" : "bad" }));
      if (headers.authorization === "Bearer good") return response.writeHead(200, announced).end();
      response.writeHead(401, { "www-authenticate": challenges(`${origin}/token`) }).end();
    });
    expect(await lookUp(origin)).toBe(announced["docker-content-digest"]);
  });

  test("that is busy is asked again, and one that asks for a long wait is left alone", async () => {
    const answers = [
      [503, {}],
      [429, { "retry-after": "1" }],
      [200, announced],
      [429, { "retry-after": "600" }],
    ];
    const origin = await serve((_, response) => response.writeHead(...answers.shift()).end());
    expect(await lookUp(origin)).toBe(announced["docker-content-digest"]);
    for (const _ of [1, 2]) await expect(lookUp(origin)).rejects.toThrow(/rate limit.*asks for (10m|9m\d+s)/);
    expect(answers).toEqual([]);
  });
});

test("a download is exactly the content that was seen, or fails, and an older version can still be had", async () => {
  const home = folder();
  onTestFinished(() => vi.unstubAllEnvs());
  vi.stubEnv("PULUMI_HOME", home);
  let content = "one";
  const url = await serve((_, response) => response.end(content));
  const path = join(home, "a folder", "file");
  const fetching = (text) => download({ url, sha256: sha256(text), options: { path } });
  expect(await generation().run(fetching("one"))).toEqual({ bytes: 3 });
  content = "three";
  expect((await generation().error(fetching("two"))).message).toContain("now serves other content");
  expect(readFileSync(path, "utf8")).toBe("one");
  for (const text of ["three", "one"]) {
    await generation().run(fetching(text));
    expect(readFileSync(path, "utf8")).toBe(text);
  }
});
