import { hash } from "node:crypto";
import type { Platform, Table } from "../core/ports.ts";

export interface Patience {
  /** `luck` is from 0 to 1. */
  pauseMs(tries: number, luck: number): number;
  /** Asked after each throttle. If not, the call fails. */
  goesOn(refusedForMs: number, error: unknown): boolean;
  /** Ends a pause. */
  readonly signal?: AbortSignal;
}

/** The same table, but a call that fails by being throttled is made again. */
export function patientTable({ table, clock }: Pick<Platform, "table" | "clock">, patience: Patience): Table {
  if (!table.throttles) return table;
  const throttles = (): number => table.throttles?.() ?? 0;
  const repeat = async <T>(call: () => Promise<T>): Promise<T> => {
    const startedAt = clock.now();
    for (let tries = 1; ; tries++) {
      const before = throttles();
      try {
        return await call();
      } catch (error) {
        if (throttles() === before || !patience.goesOn(clock.now() - startedAt, error)) throw error;
        const luck = hash("sha256", clock.uniqueId(), "buffer").readUInt8() / 256;
        await clock.sleep(patience.pauseMs(tries, luck), patience.signal);
      }
    }
  };
  return {
    get: (key) => repeat(() => table.get(key)),
    query: (pk, query) => repeat(() => table.query(pk, query)),
    put: (item) => repeat(() => table.put(item)),
    putIfNewer: (item) => repeat(() => table.putIfNewer(item)),
    delete: (keys) => repeat(() => table.delete(keys)),
    changed: (pk, ms, signal) => table.changed(pk, ms, signal),
    throttles,
  };
}
