import { ChangeoverError, type ErrorDetails, messageOf } from "../core/errors";

/** An error on its way to another process. */
export interface SentError extends ErrorDetails {
  message: string;
  /** It was a ChangeoverError. */
  known: boolean;
  stack?: string | undefined;
}

export type Message =
  { id?: number; method: string; params: unknown[] } | { id: number; result?: unknown; error?: SentError };

/** A call that the channel answers by itself. */
const echo = "channel.echo";

type Methods<T> = { [Name in keyof T]: (...params: never[]) => unknown };

export function sendable(error: unknown): SentError {
  if (!ChangeoverError.is(error)) return { message: messageOf(error), known: false, stack: (error as Error)?.stack };
  const { code, message, fix, where, exitCode, stack } = error;
  return { code, message, fix, where, exitCode, stack, known: true };
}

/** Calls in both directions between the command and the program's process. */
export class Channel<Mine extends Methods<Mine>, Theirs extends Methods<Theirs>> {
  readonly handlers: Partial<Mine> = {};
  private readonly waiting = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  private calls = 0;
  private closed: Error | undefined;

  /** `onChange` hears whenever `isWaiting` may have changed. */
  constructor(
    private readonly send: (message: Message) => void,
    private readonly onChange: () => void = () => {},
  ) {}

  get isWaiting(): boolean {
    return this.waiting.size > 0;
  }

  call<Name extends keyof Theirs & string>(
    method: Name,
    ...params: Parameters<Theirs[Name]>
  ): Promise<Awaited<ReturnType<Theirs[Name]>>> {
    return this.ask(method, params);
  }

  /** Resolves once everything that the other end has sent so far has been received. */
  catchUp(): Promise<void> {
    return this.ask(echo, []);
  }

  /** A call that wants no answer. */
  tell<Name extends keyof Theirs & string>(method: Name, ...params: Parameters<Theirs[Name]>): void {
    if (!this.closed) this.send({ method, params });
  }

  async receive(message: Message): Promise<void> {
    if (!("method" in message)) {
      const { id, result, error } = message;
      if (error)
        this.waiting
          .get(id)
          ?.reject(error.known ? new ChangeoverError(error.message, error) : new Error(error.message));
      else this.waiting.get(id)?.resolve(result as never);
      this.waiting.delete(id);
      this.onChange();
      return;
    }
    const { id, method, params } = message;
    try {
      const handler = method === echo ? (): void => {} : this.handlers[method as keyof Mine];
      if (!handler) throw new Error(`Nothing answers "${method}".`);
      const result = await handler(...(params as never[]));
      if (id !== undefined) this.send({ id, result });
    } catch (error) {
      if (id !== undefined) this.send({ id, error: sendable(error) });
    }
  }

  close(reason: Error): void {
    this.closed ??= reason;
    for (const { reject } of this.waiting.values()) reject(reason);
    this.waiting.clear();
  }

  private ask<Result>(method: string, params: unknown[]): Promise<Result> {
    if (this.closed) return Promise.reject(this.closed);
    return new Promise((resolve, reject) => {
      const id = ++this.calls;
      this.waiting.set(id, { resolve, reject });
      this.onChange();
      this.send({ id, method, params });
    });
  }
}
