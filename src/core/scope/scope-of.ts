import { typeOfGeneration } from "../stack/stored";
import { types } from "../stack/urn";
import { forwardScope } from "./forward-scope";
import { exactly, generationPatterns, ofType } from "./patterns";
import { type Scope, type Setting, sharedPart } from "./scope";
import { settleScope } from "./settle-scope";
import { spentIn } from "./spent";

export function scopeOf(setting: Setting): Scope {
  const shared = sharedPart(setting);
  const { built, removed } = shared;
  const own = [
    ofType(types.ledger),
    ...[...built.keys(), ...removed.map(typeOfGeneration)].flatMap(generationPatterns),
    ...spentIn(setting.pass, setting.stored, shared.held).map(exactly),
  ];
  return setting.pass.kind === "forward" ? forwardScope(setting, shared, own) : settleScope(setting, shared, own);
}
