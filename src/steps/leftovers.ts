// Keeps what actions leave open from holding the program up.
//
// The program is idle when Node's event loop is empty. So no timer, socket, child process or worker that an action opens
// may count there. The step runner's own timer keeps the loop alive for exactly as long as it waits for the action.
import { type AsyncHook, AsyncResource, createHook, executionAsyncResource } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import { Socket } from "node:net";

const ofAction: unique symbol = Symbol("opened by an action");

/** What `async_hooks` shows of anything asynchronous. */
interface Resource {
  [ofAction]?: boolean;
  ref?(): unknown;
  unref?(): unknown;
  /** An HTTP agent announces a socket that it uses again in a wrapper. */
  handle?: Resource;
  writeQueueSize?: number;
}

/** How often sockets are checked for a connection attempt or a write that has stalled. */
const stallCheck = 2500;

const servers = new Set<number>();
const unreferenced = new WeakSet<Resource>();
/** Each stream that an action opened, and what it was waiting to send at the last check. */
const streams = new Map<WeakRef<Resource>, number | undefined>();
let awaited = 0;
let hook: AsyncHook | undefined;

/** Runs `code`, and all that follows from it, as part of an action. */
export function asAction<T>(code: () => T): T {
  if (!hook) {
    hook = createHook({ init: noteResource }).enable();
    setInterval(closeStalled, stallCheck).unref();
    followFetch();
  }
  return inScope(true, code);
}

/** Runs `code` as an action, and waits for it unless `givenUp` settles first. The caller keeps the event loop alive. */
export async function awaitAction<T>(code: () => T | Promise<T>, givenUp: Promise<T>): Promise<T> {
  awaited++;
  try {
    return await Promise.race([asAction(async () => code()), givenUp]);
  } finally {
    awaited--;
  }
}

function inScope<T>(isAction: boolean, code: () => T): T {
  const scope: AsyncResource & Resource = new AsyncResource("changeover.scope");
  scope[ofAction] = isAction;
  return scope.runInAsyncScope(code);
}

/** `fetch` passes its sockets between the program and actions unannounced, so each request says whether its socket counts. */
function followFetch(): void {
  const ofActions = new WeakSet<object>();
  subscribe("undici:request:create", (message) => {
    if (isInAction()) ofActions.add((message as { request: object }).request);
  });
  subscribe("undici:client:sendHeaders", (message) => {
    const { request, socket } = message as { request: object; socket: Socket };
    if (ofActions.has(request)) socket.unref();
    else inScope(false, () => socket.ref());
  });
}

function isInAction(): boolean {
  return (executionAsyncResource() as Resource)[ofAction] === true;
}

function noteResource(id: number, type: string, trigger: number, resource: Resource): void {
  // A server accepts a socket outside of any JavaScript, and is known only as its trigger.
  resource[ofAction] = isInAction() || servers.has(trigger);
  if (!resource[ofAction] || type === "PROMISE") return;
  if (type.endsWith("SERVERWRAP")) servers.add(id);
  // An unreferenced immediate waits for the next event, which would slow a running action down.
  if (type === "Immediate" && awaited > 0) return;
  const isStream = type === "TCPWRAP" || type === "PIPEWRAP";
  const handle = (isStream && resource.handle) || resource;
  const { ref, unref } = handle;
  if (!ref || !unref) return;
  if (!unreferenced.has(handle)) {
    unreferenced.add(handle);
    // A pool references its socket again for each use. That counts only when the program is the user.
    handle.ref = () => (isInAction() ? handle : ref.call(handle));
    if (isStream) streams.set(new WeakRef(handle), undefined);
  }
  // The handle is still being constructed.
  process.nextTick(() => unref.call(handle));
}

/** A pending connection attempt or write keeps Node alive even on an unreferenced socket, so one that nobody awaits is ended. */
function closeStalled(): void {
  for (const [entry, before] of streams) {
    const handle = entry.deref();
    const socket = handle && socketOf(handle);
    if (!handle || !socket || socket.destroyed) {
      streams.delete(entry);
      continue;
    }
    const isBusy = socket.connecting || Boolean(handle.writeQueueSize);
    const unsent = isBusy && awaited === 0 && !isReferenced(handle) ? handle.writeQueueSize : undefined;
    if (unsent !== undefined && unsent === before) socket.destroy();
    else streams.set(entry, unsent);
  }
}

function isReferenced(handle: Resource & { hasRef?(): boolean }): boolean {
  return handle.hasRef?.() === true;
}

function socketOf(handle: object): Socket | undefined {
  return Object.getOwnPropertySymbols(handle)
    .map((key) => Reflect.get(handle, key))
    .find((value) => value instanceof Socket);
}
