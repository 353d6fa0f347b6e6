// A program's process spends a second on the SDK's libraries before it needs a word from Pulumi. So when a run knows
// that it will load the program again, it starts that process ahead, beside the work that comes first.
import type { Workspace } from "./cli";
import { checkInstalled, Program } from "./program";
import type { Project } from "./project";

export class Programs {
  private spare: Program | undefined;
  private isOpen = false;

  constructor(
    private readonly project: Project,
    private readonly workspace: Workspace,
  ) {}

  /** Allows processes to be started ahead until `close`, and starts the first. */
  open(): void {
    // What Node's arguments preload is the user's own code, which must not run out of turn.
    this.isOpen = this.project.nodeArgs.length === 0;
    this.expect();
  }

  /** The program will be loaded again. */
  expect(): void {
    if (this.isOpen) this.spare ??= new Program(this.project, this.workspace);
  }

  /** A process in which nothing of the program has run. */
  take(): Program {
    checkInstalled(this.project);
    const { spare } = this;
    this.spare = undefined;
    return spare && !spare.hasEnded ? spare : new Program(this.project, this.workspace);
  }

  async close(): Promise<void> {
    const { spare } = this;
    [this.spare, this.isOpen] = [undefined, false];
    await spare?.kill();
  }
}
