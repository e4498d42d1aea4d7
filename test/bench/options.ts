export function positive(option: string, text: string): number {
  const value = Number(text);
  if (!Number.isFinite(value) || value <= 0) throw new Error(`--${option} takes a number above 0, not "${text}"`);
  return value;
}

export function whole(option: string, text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0, not "${text}"`);
  return Number(text);
}

/** The items that a comma-separated list names, or all of them if there is no list. */
export function choose<T extends { name: string }>(option: string, list: string | undefined, all: readonly T[]): T[] {
  const known = all.map(({ name }) => name);
  const names = list?.split(",") ?? known;
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${option} takes any of ${known.join(", ")}, not "${unknown}"`);
  return all.filter(({ name }) => names.includes(name));
}

/** Reads `5,pyspark=1`: five runs of each engine, but one of PySpark. With no bare number, the rest run three times. */
export function parseRepeats(list: string, engines: readonly { name: string }[]): (engine: string) => number {
  const counts = new Map<string | undefined, number>();
  for (const entry of list.split(",")) {
    const [count = "", engine] = entry.split("=").reverse();
    choose("repeats", engine, engines);
    counts.set(engine, whole("repeats", count));
  }
  return (engine) => counts.get(engine) ?? counts.get(undefined) ?? 3;
}
