// Tells a reader that was moved in the cloud from one that the program has edited.
import type { Preview } from "../planning/request";
import { readsOf } from "../stack/checkpoint";
import { mentions, wordsIn } from "../stack/mentions";
import type { Stored } from "../stack/stored";
import { isChange, mainStep, propertiesOf, topProperty } from "../stack/update";
import { isSameValue } from "../stack/values";
import type { Generation } from "../state";

/** Whether all that the preview would change in this reader is to put it back on these live generations. */
export function hasStrayed(
  urn: string,
  { steps, registrations }: Preview,
  stored: Stored,
  live: Generation[],
): boolean {
  const [step, declared, resource] = [mainStep(steps.get(urn)), registrations.get(urn), stored.checkpoint.get(urn)];
  if (!step || !isChange(step) || !declared || !resource) return false;
  const words = live.flatMap((each) => [...stored.identityOf(each), ...wordsIn(each.seal?.outputs)]);
  const differing = Object.keys(declared.inputs).filter(
    (key) => !isSameValue(declared.inputs[key], resource.inputs?.[key]),
  );
  const listed = propertiesOf(step).map(topProperty);
  return (listed.length > 0 ? listed : differing).every((key) => {
    if (!readsOf(resource)[key]?.length) return false;
    const [wanted = [], had = []] = [declared.inputs[key], resource.inputs?.[key]].map((value) =>
      words.filter((word) => mentions(value, [word])),
    );
    // Some providers' refreshes leave the inputs as they were. The others have taken a generation out of them.
    return !differing.includes(key) || (had.length < wanted.length && had.every((word) => wanted.includes(word)));
  });
}
