// One suite for every catalog, through programs and the catalog itself.
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { catalogOf, parseAddress } from "../../../../lib/data/tables/iceberg/catalogs/address.ts";
import { currentSnapshot } from "../../../../lib/data/tables/iceberg/metadata.ts";
import { Lake, realIo } from "./lake.ts";

let tables = 0;

/** `place` gives the arguments of `db.iceberg` for a table of that name. */
export function catalogContract(
  name: string,
  place: (table: string, lake: Lake) => [address: string, options?: object],
) {
  function open() {
    const lake = new Lake();
    const [address, options = {}] = place(`t${++tables}`, lake);
    const catalog = catalogOf(realIo(), { address: parseAddress(address, options, lake.dir) });
    const append = (query, home = lake) => home.append(address, query, { ...options, partitionBy: "bucket(2, id)" });
    return { lake, address, options, catalog, append, ids: () => lake.ids(address, options) };
  }

  describe(`${name} as a catalog`, () => {
    test("A table is missing until its first write, and then takes new columns and overwrites", async () => {
      const { lake, address, options, catalog, append, ids } = open();
      expect(await catalog.load()).toBeUndefined();
      await expect(ids()).rejects.toThrow(/There is no Iceberg table/);
      await append("select 1 as id, {a: 1} as s");
      await append("select 2::bigint as id, {a: 2, b: 'x'} as s, 'new' as note");
      await lake.sql((db) =>
        db.iceberg(address, options).overwrite(db.sql`select 3 as id`, { where: db.expr`id <> 2` }),
      );
      const [rows, history] = await lake.sql((db) =>
        Promise.all([
          db.sql`from ${db.iceberg(address, options)} order by id`.collect(),
          db.iceberg(address, options).history(),
        ]),
      );
      expect(rows).toEqual([
        { id: 2n, s: { a: 2, b: "x" }, note: "new" },
        { id: 3n, s: null, note: null },
      ]);
      expect(history.map(({ operation }) => operation)).toEqual(["append", "append", "overwrite"]);
      expect(await lake.ids(address, { ...options, version: history[0].version })).toEqual([1]);
    });

    test("Several changes land in one commit, deleted keys are kept, and old snapshots expire", async () => {
      const { lake, address, options, catalog, ids } = open();
      const merge = (db, rows) =>
        db.iceberg(address, options).merge(db.query(`from (values ${rows}) t(id, lsn)`), {
          key: "id",
          sequenceBy: "lsn",
          deleteWhen: db.expr`lsn = 9`,
        });
      await lake.sql(async (db) => [
        await merge(db, "(1, 1), (2, 1), (3, 1)"),
        await merge(db, "(2, 9)"),
        await db.iceberg(address, options).compact(),
      ]);
      await lake.sql((db) => merge(db, "(2, 5), (4, 5)"));
      const expiring = lake.sql((db) => db.iceberg(address, options).expireSnapshots({ keepLast: 2 }));
      if (address.startsWith("s3tables:")) await expect(expiring).rejects.toThrow(/S3 Tables expires/);
      else {
        await expiring;
        expect((await catalog.load()).metadata.snapshots.map(({ summary }) => summary.operation)).toEqual([
          "replace",
          "append",
        ]);
      }
      expect(await ids()).toEqual([1, 3, 4]);
    });

    test("A commit keeps its id and its properties, and one on top of an older state is refused", async () => {
      const { catalog, append } = open();
      await append("select 1 as id");
      const base = await catalog.load();
      const head = currentSnapshot(base.metadata);
      const update = (id) => ({
        snapshots: [
          {
            ...head,
            "snapshot-id": id,
            "parent-snapshot-id": head["snapshot-id"],
            "sequence-number": 2,
            "timestamp-ms": Date.now(),
          },
        ],
        lastColumnId: 1,
        properties: { winner: String(id) },
      });
      expect(await catalog.commit(base, update(2n ** 63n - 1n))).toBe(true);
      expect(await catalog.commit(base, update(7))).toBe(false);
      const { metadata } = await catalog.load();
      expect([metadata["current-snapshot-id"], metadata.properties.winner]).toEqual([
        2n ** 63n - 1n,
        "9223372036854775807",
      ]);
    });

    test("Several writers make a table and append to it at once", async () => {
      const { lake, append, ids } = open();
      await Promise.all([0, 1, 2, 3].map((id) => append(`select ${id} as id`, lake.stranger())));
      expect(await ids()).toEqual([0, 1, 2, 3]);
    });

    test("A batch whose commit lands, and whose reply is lost, is there once", async () => {
      const { lake, address, options, catalog, ids } = open();
      const prototype = Object.getPrototypeOf(catalog);
      const { commit } = prototype;
      const spy = vi.spyOn(prototype, "commit").mockImplementation(async function (...args) {
        await commit.apply(this, args);
        return commit.apply(this, args);
      });
      onTestFinished(() => spy.mockRestore());
      for (const id of [1, 2]) {
        lake.write(`inbox/${id}.jsonl`, `{"id":${id}}\n`);
        await lake.sql((db) => db.iceberg(address, options).append(db.json("inbox", { bookmark: "b" })));
      }
      expect([await ids(), spy.mock.calls.length]).toEqual([[1, 2], 2]);
    });
  });
}
