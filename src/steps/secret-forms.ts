// The spellings that tools give a secret when they print it.
import { unescape as unescaped } from "node:querystring";
import { partsOf } from "../core/data";

const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, "0");

/** Base64 depends on how many bytes come before, and at each end on what those bytes are. */
function inBase64(bytes: Buffer): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
    const start = Math.ceil((offset * 4) / 3);
    const within = encoded.slice(start, Math.floor(((offset + bytes.length) * 4) / 3));
    const forms = [within, encoded.slice(start)];
    return [...forms, ...forms.map((form) => form.replaceAll("+", "-").replaceAll("/", "_").replace(/=+$/, ""))];
  });
}

/** As JavaScript, curl, Python's `quote`, a form and a URL's password have it. */
function inPercent(text: string): string[] {
  const usual = encodeURIComponent(text);
  const strict = usual.replace(/[!'()*]/g, (character) => `%${hex(character, 2).toUpperCase()}`);
  const login = Object.assign(new URL("http://host"), { password: text }).password;
  const form = String(new URLSearchParams({ "": text })).slice(1);
  return [
    usual,
    strict,
    strict.replaceAll("%2F", "/"),
    strict.replaceAll("%20", "+"),
    form,
    login,
    encodeURI(text),
  ].flatMap((each) => [each, each.replace(/%../g, (code) => code.toLowerCase())]);
}

/** As JavaScript, Python, Go and PHP write it, and as JSON within JSON. */
function inJson(text: string): string[] {
  const quoted = (plain: string): string => JSON.stringify(plain).slice(1, -1);
  const json = quoted(text);
  const escaping = (pattern: RegExp): string => json.replace(pattern, (character) => `\\u${hex(character, 4)}`);
  const ascii = escaping(/[^ -~]/g);
  return [json, ascii, escaping(/[<>&]/g), ascii.replaceAll("/", "\\/"), quoted(json)];
}

/** Within a shell's quotes of each kind, as `printf %q` has it, and within the quotes of SQL, YAML and Python. */
function inQuotes(text: string): string[] {
  // `set -x` leaves out the empty quotes that an apostrophe at either end would make.
  const inner = text.replace(/^'+|'+$/g, "");
  return [
    ...["'\\''", `'"'"'`, "''"].map((apostrophe) => inner.replaceAll("'", apostrophe)),
    ...[/["$`\\]/g, /"/g, /['\\]/g, /[ !"$&'()*,;<>?[\\\]^`{|}]/g, /[^\w@%+=:,./-]/g].map((special) =>
      text.replace(special, "\\$&"),
    ),
  ];
}

function inXml(text: string): string[] {
  const least = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const quoted = least.replaceAll('"', "&quot;");
  return [least, ...["'", "&apos;", "&#39;", "&#x27;"].map((apostrophe) => quoted.replaceAll("'", apostrophe))];
}

/** A text, and each of the usual encodings of it. */
export function formsOf(secret: string): string[] {
  const text = secret.trim().toWellFormed();
  const bytes = Buffer.from(text);
  const encoded = [inBase64(bytes), inPercent(text), inJson(text), inQuotes(text), inXml(text)].flat();
  return [secret, JSON.stringify(secret).slice(1, -1), text, bytes.toString("hex"), ...encoded];
}

/** Text that starts as JSON does, perhaps after a comment or the fence that it was pasted with. */
const jsonStart = /^\s*(?:(?:\/\/|#|```)[^\r\n]*[\r\n]\s*){0,20}(?:"|[[{][\s[{]*(?:["\d-]|\/[/*]))/;

function partOf([token = "", quoted, colon]: RegExpMatchArray): string[] {
  if (quoted === undefined) return [token];
  try {
    const text: string = JSON.parse(quoted);
    return colon ? partsOf({ [text]: null }) : [text];
  } catch {
    return [quoted.slice(1, -1)];
  }
}

/**
 * The secrets within a secret: a URL's password, and the parts of JSON, which is how Pulumi hands over structured config.
 * Those are read as tokens, so that a trailing comma hides none, and a long number keeps its digits.
 */
export function secretsWithin(secret: string): string[] {
  const password = /^\s*[a-z][\w+.-]*:\/\/[^\s/:@]*:([^\s/]+)@\S+\s*$/i.exec(secret)?.[1];
  if (password) return [unescaped(password), password];
  if (!jsonStart.test(secret)) return [];
  return [...secret.matchAll(/("[^"\\\n]*(?:\\.[^"\\\n]*)*")(\s*:)?|\d+(?:\.\d+)?/g)].flatMap(partOf);
}
