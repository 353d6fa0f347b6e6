import assert from "node:assert/strict";

/** The status must show only the serving server, and name every other as a leak. Deletes those, and gives their names. */
export async function removeLeaks(cloud, { units, leaks }) {
  const serving = cloud.serving();
  assert.deepEqual(
    units[0].generations.map(({ name, state }) => [name, state]),
    [[serving.name, "live"]],
  );
  const leaked = cloud.servers().filter(({ id }) => id !== serving.id);
  for (const { name, id } of leaked) {
    assert.ok(
      leaks.some((leak) => leak.name === name),
      `${name} was left running, and not named`,
    );
    await cloud.delete(id);
  }
  return leaked.map(({ name }) => name);
}
