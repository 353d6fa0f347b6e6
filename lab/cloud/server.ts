import type { Resource } from "../resources/kind.js";
import type { Result } from "../system.js";
import type { Machine } from "./machine.js";
import type { Properties } from "./record.js";

/** A server, as a test sees it. */
export class Server {
  readonly id: string;
  readonly name: string;
  readonly address: string;
  /** Its public host key. */
  readonly hostKey: string;
  readonly #resource: Resource;

  constructor(resource: Resource) {
    this.id = resource.id;
    this.name = resource.name;
    this.address = String(resource.outputs.address);
    this.hostKey = String(resource.outputs.hostKey);
    this.#resource = resource;
  }

  get inputs(): Properties {
    return this.#resource.inputs;
  }

  get running(): boolean {
    return this.#machine.running;
  }

  get boots(): number {
    return this.#machine.boots;
  }

  /** Runs a bash script as root, without SSH, up to its first failing command. */
  exec(script: string, input?: string): Promise<Result> {
    return this.#machine.exec(script, input);
  }

  /** Like `exec`, but gives the output and throws on a failure. */
  run(script: string, input?: string): Promise<string> {
    return this.#machine.run(script, input);
  }

  readFile(path: string): Promise<string> {
    return this.run('cat -- "$(cat)"', path);
  }

  /** Resolves once its processes have stopped. */
  reboot(): Promise<void> {
    return this.#machine.reboot();
  }

  /** Makes it a dead host that the cloud still lists. Connections fail at once or, if `silent`, hang. */
  kill({ silent = false } = {}): Promise<void> {
    return this.#machine.kill(silent);
  }

  get #machine(): Machine {
    if (!this.#resource.machine) throw new Error(`${this.name} is a bare server: it has no processes or files`);
    return this.#resource.machine;
  }
}
