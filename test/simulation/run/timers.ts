// Stands in for `node:timers/promises`: the pause between two tries of a switch takes no time.
export async function setTimeout() {}
