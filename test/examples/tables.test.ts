import { join } from "node:path";
import { runProgram } from "flintwork/testing";
import { expect, test } from "vitest";
import { holders } from "../data/tables/iceberg/holders.ts";
import { Lake } from "../data/tables/iceberg/lake.ts";
import { project, ROOT } from "../e2e/harness.ts";
import { Random } from "../simulation/world/random.ts";

/** Arguments that begin with `./` are paths in the lake. */
async function run(lake: Lake, name: string, given: Record<string, string>) {
  const args = Object.fromEntries(
    Object.entries(given).map(([key, value]) => [key, value.startsWith("./") ? lake.path(value) : value]),
  );
  return runProgram((await import(join(ROOT, "examples", `${name}.ts`))).default, { args, home: lake.home });
}

test.each(["dms", "debezium"])("%s: the table equals a replay of the changes, however they arrive", async (format) => {
  const [lake, random, replayed] = [new Lake(), new Random(7), new Map()];
  const changes = Array.from({ length: 60 }, (_, lsn) => {
    const id = random.int(1, 12);
    const row = replayed.has(id) && random.chance(0.4) ? undefined : { id, status: `s${lsn}`, total: `${lsn}.10` };
    if (row) replayed.set(id, row);
    else replayed.delete(id);
    const event = {
      op: row ? "u" : "d",
      before: row ? null : { id },
      after: row ?? null,
      source: { lsn, db: "shop" },
      ts_ms: 1,
    };
    return format === "dms"
      ? `${row ? "U" : "D"},${10n ** 34n + BigInt(lsn)},${id},${row?.status ?? ""},${row?.total ?? ""}`
      : JSON.stringify(event) + (row ? "" : "\nnull");
  });
  // Each comes in some hour, and a third of them in another too.
  const hours = changes.map(() => [random.int(0, 3), random.int(0, 11)]);
  for (const hour of [0, 1, 2, 3]) {
    const lines = changes.filter((_, at) => hours[at].includes(hour)).reverse();
    lake.write(
      `in/${hour}.${format === "dms" ? "csv" : "json"}`,
      [...(format === "dms" ? ["Op,change_seq,id,status,total"] : []), ...lines].join("\n"),
    );
    await run(lake, "apply-changes", { format, input: "./in", table: "./t" });
  }
  const wanted = [...replayed.values()].sort((a, b) => a.id - b.id).map(Object.values);
  expect(wanted.length).toBeLessThan(12);
  expect(await lake.rows("t", "id::int, status, total::varchar")).toEqual(wanted);
});

test("each customer has one current address, and periods do not overlap", async () => {
  const lake = new Lake();
  for (const [at, lines] of [
    "1,Ash,2026-01-01\n2,Elm,2026-01-01\n1,Oak,2026-03-01",
    "1,Fir,2026-02-01\n1,Oak,2026-03-01",
  ].entries()) {
    lake.write(`in/${at}.csv`, `customer,address,valid_from\n${lines}\n`);
    await run(lake, "address-history", { input: "./in", table: "./t" });
  }
  expect(await lake.rows("t", "customer::int, month(valid_from)::int, month(valid_to)::int, address")).toEqual([
    [1, 1, 2, "Ash"],
    [1, 2, 3, "Fir"],
    [1, 3, null, "Oak"],
    [2, 1, null, "Elm"],
  ]);
});

test("the command says what an erasure would do, and what expired", async () => {
  const [lake, here] = [new Lake(), project()];
  await lake.append("t", "from (values (1, 'ann'), (2, 'zebedee')) t(id, customer)");
  const erase = (...more) =>
    here.flintwork(
      "run",
      join(ROOT, "examples/erase-customer.ts"),
      `--arg=table=${lake.path("t")}`,
      "--arg=customer=zebedee",
      ...more,
    );
  expect((await erase("--dry-run")).stderr).toMatch(/Would have changed .*t: 1 row deleted, 2 files compacted/);
  expect((await erase()).stderr).toMatch(/Expired 2 snapshots of .*t, and deleted \d+ files/);
});

test("an erased customer is in no file, and the others stay", async () => {
  const lake = new Lake();
  await lake.append("t", "from (values (1, 'ann'), (2, 'zebedee')) t(id, customer)");
  await lake.append("t", "select 3 as id, 'zebedee' as customer");
  expect(await holders(lake.path("t"), "zebedee")).toHaveLength(4);
  expect(await run(lake, "erase-customer", { table: "./t", customer: "zebedee" })).toEqual({ deleted: 2 });
  expect([await holders(lake.path("t"), "zebedee"), await lake.ids("t")]).toEqual([[], [1]]);
});

test("a failed check leaves all five tables as they were, and the fixed file is then loaded", async () => {
  const lake = new Lake();
  const load = (name, line) => {
    lake.write(`in/${name}.csv`, `id,day,shop,product,total\n${line}\n`);
    return run(lake, "marts", { input: "./in", lake: "./lake" });
  };
  const versions = () =>
    Promise.all(
      ["raw", "clean", "by_day", "by_shop", "by_product"].map(
        async (name) => (await lake.operations(`lake/${name}`)).length,
      ),
    );
  await load("a", "1,2026-01-01,North,tea,2.50");
  await expect(load("b", "2,2026-01-01,north,tea,-4.00")).rejects.toThrow("1 sales have a negative total");
  expect(await versions()).toEqual([1, 1, 1, 1, 1]);
  expect(await load("b", "2,2026-01-01,north,tea,4.00")).toBe(2);
  expect([await lake.ids("lake/raw"), await lake.rows("lake/by_shop")]).toEqual([[1, 2], [["north", 6.5]]]);
});

test("a month is rebuilt while rows are added to it and to the next, and none is lost or repeated", async () => {
  const lake = new Lake();
  const order = (id, month) =>
    `select ${id} as id, date '2026-0${month}-15' as day, 'tea' as product, 1::decimal(12, 2) as price`;
  await lake.append("t", `${order(1, 1)} union all ${order(2, 2)}`, { partitionBy: "month(day)" });
  lake.write("prices.csv", "product,price\ntea,2.00\n");
  let isIngesting = false;
  const late = [order(3, 1), order(4, 2)];
  lake.atCommit("t", async (commit) => {
    if (isIngesting || late.length === 0) return commit();
    isIngesting = true;
    await lake.stranger().append("t", late.shift());
    isIngesting = false;
    return commit();
  });
  expect(await run(lake, "rebuild-month", { table: "./t", month: "2026-01", prices: "./prices.csv" })).toMatchObject({
    inserted: 2,
    deleted: 2,
  });
  expect(await lake.rows("t", "id, price")).toEqual([
    [1, 2],
    [2, 1],
    [3, 2],
    [4, 1],
  ]);
});

test("after 300 small appends and a compaction, a follower gets no row again and misses none", {
  timeout: 400_000,
}, async () => {
  const lake = new Lake();
  const append = (from, count) =>
    lake.sql(async (db, sc) => {
      for (let id = from; id < from + count; id++)
        await db
          .iceberg("t")
          .append(db.sql`select ${id} as id`)
          .then(() => sc.commit());
    });
  for (let from = 0; from < 300; from += 30) {
    await append(from, 30);
    if (from === 90) expect(await run(lake, "follow-table", { table: "./t" })).toMatchObject({ inserted: 120 });
  }
  expect(await run(lake, "tidy-table", { table: "./t" })).toEqual({ files: 1 });
  await append(300, 1);
  expect(await run(lake, "follow-table", { table: "./t" })).toMatchObject({ inserted: 181 });
  expect(await lake.ids("t_copy")).toEqual(Array.from({ length: 301 }, (_, id) => id));
});
