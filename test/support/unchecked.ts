/** The environment for a TypeScript program whose types are not the test's subject. Checking them costs seconds in each pass. */
export function unchecked(env) {
  return { ...env, PULUMI_NODEJS_TRANSPILE_ONLY: "true" };
}
