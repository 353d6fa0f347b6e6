// Reads the answer to a check: unpacked, as text, and only as far as it has to.
import { pipeline, type Readable, type Transform } from "node:stream";
import { constants, createBrotliDecompress, createUnzip } from "node:zlib";
import type { Dispatcher } from "undici";
import { own } from "../core/data";

export interface Response {
  status: number;
  headers: Record<string, string>;
  /** At most the first 8 MiB. */
  body: string;
}

const mostBytes = 8 * 1024 * 1024;
const streamType =
  /^(text\/event-stream|multipart\/x-mixed-replace|application\/(x-ndjson|jsonl|json-seq|stream\+json))/i;

// Lenient at the end, as browsers are: an empty body may have an encoding too.
const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const unpackers: Record<string, () => Transform> = {
  gzip: unzip,
  "x-gzip": unzip,
  deflate: unzip,
  br: () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH }),
};

function unpacked(body: Readable, encodings = ""): Readable {
  const steps = encodings.split(",").flatMap((name) => own(unpackers, name.trim().toLowerCase()) ?? []);
  return steps.reduceRight((packed, unpacker): Readable => pipeline(packed, unpacker(), () => {}), body);
}

function decoderFor(contentType: string): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(/charset="?([\w-]+)/i.exec(contentType)?.[1]);
  } catch {
    return new TextDecoder();
  }
}

/**
 * An answer of a stated length must arrive whole. Any other counts as a stream if its type says so, or if it has begun
 * and is still open after `patience` milliseconds.
 */
export function readResponse(
  answer: Dispatcher.ResponseData,
  patience: number,
  isEnough: (response: Response) => boolean = () => false,
): Promise<Response> {
  const headers = Object.fromEntries(
    Object.entries(answer.headers).map(([name, value]) => [name, [value].flat().join(", ")]),
  );
  const response = { status: answer.statusCode, headers, body: "" };
  const { "content-type": type = "", "content-length": length } = headers;
  const decoder = decoderFor(type);
  const body = unpacked(answer.body, headers["content-encoding"]);
  let size = 0;
  let hasWaited = false;
  let timer: NodeJS.Timeout | undefined;
  return new Promise<Response>((resolve, reject) => {
    const consider = (): void => {
      const isStream = streamType.test(type) ? hasWaited || size > 0 : hasWaited && size > 0;
      if (size >= mostBytes || (length === undefined && isStream && isEnough(response))) resolve(response);
    };
    timer = setTimeout(
      () => {
        hasWaited = true;
        consider();
      },
      Math.max(0, patience),
    );
    body.on("error", reject).on("end", () => resolve({ ...response, body: response.body + decoder.decode() }));
    body.on("data", (chunk: Buffer) => {
      response.body += decoder.decode(chunk.subarray(0, Math.max(0, mostBytes - size)), { stream: true });
      size += chunk.length;
      consider();
    });
  }).finally(() => {
    clearTimeout(timer);
    body.destroy();
  });
}
