// Stands in for `node:timers/promises`: a pause takes no time, and is only counted.
export const slept = { milliseconds: 0 };

export async function setTimeout(milliseconds: number) {
  slept.milliseconds += milliseconds;
}
