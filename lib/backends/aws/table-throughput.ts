export interface Throughput {
  readonly readUnitsPerSecond: number;
  readonly writeUnitsPerSecond: number;
}

/** What a new on-demand table takes at once. */
const NEW_TABLE: Throughput = { readUnitsPerSecond: 12_000, writeUnitsPerSecond: 4000 };
/** With room for the bursts at a stage's start and end. */
const UNITS_PER_EXECUTOR = { read: 3, write: 2 };
/** An account's default quota for one table, of either kind. To ask for more would fail the deployment. */
const MOST_UNITS = 40_000;

/** The warm throughput to ask for, if a new table's is too little for this many executors. */
export function throughputFor(maxExecutors: number): Throughput | undefined {
  const units = (each: number, least: number): number => Math.min(MOST_UNITS, Math.max(least, each * maxExecutors));
  const writeUnitsPerSecond = units(UNITS_PER_EXECUTOR.write, NEW_TABLE.writeUnitsPerSecond);
  if (writeUnitsPerSecond === NEW_TABLE.writeUnitsPerSecond) return undefined;
  return { readUnitsPerSecond: units(UNITS_PER_EXECUTOR.read, NEW_TABLE.readUnitsPerSecond), writeUnitsPerSecond };
}
