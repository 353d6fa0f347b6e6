// A generation's temporary resources: those that it needs only until it is sealed, such as the server that an image is
// taken from. The seal neither lists them nor depends on them, so they can go while the rest stays.
import { chainOf } from "./urn";

/** The component that they are under. Part of the stored format. */
export const temporaryType = "changeover:index:Temporary";

export function isTemporary(urn: string): boolean {
  return chainOf(urn).split("$").includes(temporaryType);
}
