import * as pulumi from "@pulumi/pulumi";
import { isRecord, type Json, own, secretKey, unknownValue } from "../core/data";
import { madeOf } from "../steps/values";

type Pick = (data: Json | undefined) => Json | undefined;

/** What `build` returned, as an Output whose fields are Outputs of their own, so that one secret field does not make the others secret. */
export function byField<T>(outputOf: (pick: Pick) => pulumi.Output<unknown>): pulumi.Output<T> {
  return new Proxy(outputOf((data) => data ?? undefined) as pulumi.Output<T>, {
    get: (target, key) => {
      const lifted = Reflect.get(target, key);
      if (typeof key !== "string" || key in target || !pulumi.Output.isInstance(lifted)) return lifted;
      let field: Json | undefined;
      const output = outputOf((data) => {
        field = fieldOf(data, key);
        return field;
      });
      return madeOf(output, () => field);
    },
  });
}

function fieldOf(data: Json | undefined, key: string): Json | undefined {
  if (data === unknownValue) return data;
  if (isRecord(data) && secretKey in data) {
    const field = fieldOf(data[secretKey], key);
    return field === undefined ? undefined : { [secretKey]: field };
  }
  return data === null || data === undefined ? undefined : own(Object(data), key);
}
