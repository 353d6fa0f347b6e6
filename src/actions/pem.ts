import { unixText } from "./script";

const block = /-----BEGIN ([A-Z\d ]+)-----([\s\S]*?)-----END \1-----/g;

/**
 * The PEM blocks in some text, each laid out afresh. Keys and certificates come through environment variables, YAML
 * and web forms, which indent them, quote them, and turn their newlines into spaces or a literal \n.
 */
export function pemBlocks(text: string): { label: string; body: string; pem: string }[] {
  const plain = unixText(text.replaceAll("\0", "")).replace(/(\\+r)?\\+n/g, "\n");
  return [...plain.matchAll(block)].map(([, label = "", inside = ""]) => {
    const header = /(?:Proc-Type|DEK-Info): *\S+/g;
    const headers = inside.match(header) ?? [];
    const body = inside.replace(header, "").replace(/\s/g, "");
    const lines = [...headers, ...(headers.length > 0 ? [""] : []), ...(body.match(/.{1,64}/g) ?? [])];
    return { label, body, pem: `-----BEGIN ${label}-----\n${lines.join("\n")}\n-----END ${label}-----\n` };
  });
}
