// Random operations on a table of `(id, lsn, v)`, and what each does to a plain array.
import type { IcebergTable, SqlContext } from "flintwork/sql";
import type { Random } from "../../../simulation/world/random.ts";

export type Row = readonly [id: number, lsn: number | null, v: number];
/** A change's content follows from its key and sequence value, so two that tie are equal. */
export type Change = readonly [id: number, lsn: number];

export type Operation =
  | { readonly type: "append"; readonly ids: readonly number[] }
  | { readonly type: "delete" | "update" | "overwrite"; readonly from: number; readonly to: number }
  | { readonly type: "merge"; readonly changes: readonly Change[]; readonly isOrdered: boolean }
  | { readonly type: "compact"; readonly from: number | undefined }
  | { readonly type: "expire"; readonly keepLast: number };

const KEYS = 12;

export const isDelete = ([id, lsn]: Change): boolean => (id + lsn) % 3 === 0;
export const rowOf = ([id, lsn]: Change): Row => [id, lsn, 100 * id + lsn];

export function randomChanges(random: Random, most: number): Change[] {
  return Array.from({ length: random.int(1, most) }, () => [random.int(1, KEYS), random.int(1, 9)]);
}

export function randomOperation(random: Random, mayOrder: boolean): Operation {
  const type = random.pick(["append", "delete", "update", "overwrite", "merge", "merge", "compact", "expire"] as const);
  const from = random.int(1, KEYS);
  if (type === "append") return { type, ids: randomChanges(random, 6).map(([id]) => id) };
  if (type === "compact") return { type, from: random.chance(0.3) ? from : undefined };
  if (type === "expire") return { type, keepLast: random.int(1, 2) };
  if (type !== "merge") return { type, from, to: from + random.int(0, 4) };
  const [changes, isOrdered] = [randomChanges(random, 8), mayOrder && random.chance(0.7)];
  return { type, isOrdered, changes: isOrdered ? changes : [...new Map(changes)] };
}

export function perform(db: SqlContext, table: IcebergTable, operation: Operation): Promise<unknown> {
  const rows = (all: readonly Row[]) =>
    db.sql`select r[1]::int as id, r[2]::int as lsn, r[3]::int as v from unnest(${all}) t(r)`;
  if (operation.type === "append") return table.append(rows(operation.ids.map((id) => [id, null, 0])));
  if (operation.type === "expire") return table.expireSnapshots({ keepLast: operation.keepLast });
  if (operation.type === "compact")
    return table.compact({ where: operation.from ? db.expr`id >= ${operation.from}` : undefined });
  if (operation.type === "merge") {
    const sequenceBy = operation.isOrdered ? "lsn" : undefined;
    return table.merge(rows(operation.changes.map(rowOf)), {
      key: "id",
      sequenceBy,
      deleteWhen: db.expr`(id + lsn) % 3 = 0`,
    });
  }
  const where = db.expr`id between ${operation.from} and ${operation.to}`;
  if (operation.type === "update") return table.update({ v: db.expr`v + 10000` }, where);
  return operation.type === "delete"
    ? table.delete(where)
    : table.overwrite(rows([[operation.from, null, 1]]), { where });
}

export class Model {
  /** By key, the sequence value up to which changes are spent. It is kept from the first ordered merge on. */
  private spent: Map<number, number> | undefined;

  constructor(public rows: readonly Row[] = []) {}

  apply(operation: Operation): void {
    if (operation.type === "append") this.rows = [...this.rows, ...operation.ids.map((id): Row => [id, null, 0])];
    else if (operation.type === "merge") {
      const last = new Map(operation.changes.toSorted((a, b) => a[1] - b[1]));
      for (const change of last) this.merge(change, operation.isOrdered);
    } else if ("to" in operation) {
      const matches = this.take(([id]) => id >= operation.from && id <= operation.to);
      if (operation.type === "overwrite") this.rows = [...this.rows, [operation.from, null, 1]];
      else this.spend(matches);
      if (operation.type === "update")
        this.rows = [...this.rows, ...matches.map(([id, lsn, v]): Row => [id, lsn, v + 10000])];
    }
  }

  private merge(change: Change, isOrdered: boolean): void {
    const [id, lsn] = change;
    if (isOrdered) this.spent ??= new Map();
    if (isOrdered && lsn <= (this.spent?.get(id) ?? 0)) return;
    const isNew = !this.rows.some((row) => row[0] === id);
    const replaced = this.take((row) => row[0] === id && (!isOrdered || (row[1] ?? 0) < lsn));
    const copies = isNew ? 1 : replaced.length;
    if (!isOrdered) this.spend(replaced);
    if (!isDelete(change)) this.rows = [...this.rows, ...new Array(copies).fill(rowOf(change))];
    else if (isOrdered && copies > 0) this.spend([rowOf(change)]);
  }

  private take(isTaken: (row: Row) => boolean): Row[] {
    const taken = this.rows.filter(isTaken);
    this.rows = this.rows.filter((row) => !isTaken(row));
    return taken;
  }

  private spend(rows: readonly Row[]): void {
    for (const [id, lsn] of rows) this.spent?.set(id, Math.max(lsn ?? 0, this.spent.get(id) ?? 0));
  }
}

/** For comparing. */
export function sorted(rows: readonly Row[]): string[] {
  return rows.map(String).sort();
}
