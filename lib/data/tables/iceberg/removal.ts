// What becomes of the data files that lose rows. One with no rows left is dropped whole, and the rest get position deletes.
import { known } from "../../../core/known.ts";
import type { ContentFile } from "./manifest-schemas.ts";
import type { PlannedFile } from "./plan-files.ts";
import type { NewFile } from "./stage-write.ts";
import { sumOf } from "./summary.ts";

/** The rows that one task takes out of one data file. */
export interface Deleted {
  readonly path: string;
  readonly rows: number;
  /** Absent if they are all that the data file has. The driver knows its partition. */
  readonly file?: Omit<ContentFile, "partition">;
}

export interface Removal {
  readonly removed: readonly string[];
  readonly thinned: readonly string[];
  readonly files: readonly NewFile[];
}

type Scanned = ReadonlyMap<string, PlannedFile>;

/** The files whose live rows must be counted. Earlier deletes may overlap, so their sizes give only an upper bound. */
export function mayBeEmptied(deleted: readonly Deleted[], scanned: Scanned): Set<string> {
  const isDoubtful = ([path, going]: [string, number]): boolean => {
    const { rows, deletes } = known(scanned.get(path));
    return going < rows && going + sumOf(deletes, (each) => (each.kind === "positions" ? each.rows : Infinity)) >= rows;
  };
  return new Set([...byPath(deleted)].filter(isDoubtful).map(([path]) => path));
}

/** `live` has the counts of those files' rows. */
export function removalOf(deleted: readonly Deleted[], scanned: Scanned, live: ReadonlyMap<string, bigint>): Removal {
  const going = byPath(deleted);
  const isEmptied = (path: string): boolean => going.get(path) === Number(live.get(path) ?? scanned.get(path)?.rows);
  const thinned = deleted.filter(({ path }) => !isEmptied(path));
  return {
    removed: [...going.keys()].filter(isEmptied),
    thinned: [...new Set(thinned.map(({ path }) => path))],
    files: thinned.map(({ path, file }) => {
      const { specId, partition } = known(scanned.get(path));
      return { file: { ...known(file), partition }, specId };
    }),
  };
}

function byPath(deleted: readonly Deleted[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { path, rows } of deleted) counts.set(path, (counts.get(path) ?? 0) + rows);
  return counts;
}
