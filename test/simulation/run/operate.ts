// Stands in for `src/run/engine/operate.ts`: a refresh, and a destroy.
import { exactly } from "../../../src/core/scope/patterns";
import { Engine, ended } from "../pulumi/engine";
import type { Session } from "./session";

export async function operate(session: Session, command: string, only: string[] | undefined) {
  const { backend, cloud } = session;
  if (only?.length === 0) return [];
  return session.guard(() => {
    cloud.note(command);
    if (command === "refresh") return backend.refresh(only?.map(exactly));
    const engine = new Engine(backend, only?.map(exactly), false);
    try {
      engine.deleteTheRest(true);
    } catch (error) {
      if (error !== ended) throw error;
    } finally {
      engine.close();
    }
    return engine.fault ? [engine.fault] : [];
  });
}
