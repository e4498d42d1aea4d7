import { expect, test } from "vitest";
import { Lake } from "./lake.ts";

const KEYS = `select i, (i - 3.5)::decimal(9, 2) as price, timestamptz '1969-12-31 23:00:00+00' + to_minutes(i * 20) as placed,
  md5(i::varchar)::uuid as u, encode(i::varchar) as bytes, 'é ' || i as "odd ""name", i % 2 = 0 as yes, time '10:00' + to_seconds(i) as t`;
const rows = (from, to, v) =>
  `${KEYS}, timestamp '2026-01-01' + to_microseconds(${v}) as seq, ${v} as v from range(${from}, ${to}) r(i)`;

test.each([
  [["price"], ["truncate(100, price)"]],
  [["placed"], ["hour(placed)"]],
  [
    ["u", "bytes"],
    ["bucket(3, u)", "truncate(1, bytes)"],
  ],
  [['odd "name', "yes", "t"], ["yes"]],
])("keys of %j, in partitions of %j, are found, and stay deleted in any time zone", async (key, partitionBy) => {
  const lake = new Lake();
  const merge = (query, conf = {}) =>
    lake.sql(
      (db) => {
        db.function("is_gone", { args: ["bigint", "integer"], returns: "boolean" }, (i, v) => i === 1n && v === 3);
        return db
          .iceberg("t", { partitionBy })
          .merge(db.query(query), { key, sequenceBy: "seq", deleteWhen: db.expr`is_gone(i, v)` });
      },
      undefined,
      conf,
    );
  await merge(rows(0, 6, 1));
  expect(await merge(rows(1, 4, 3), { "sql.session.timeZone": "Asia/Kathmandu" })).toMatchObject({
    inserted: 0,
    updated: 2,
    deleted: 1,
  });
  expect(await merge(rows(1, 5, 2))).toMatchObject({ inserted: 0, updated: 1 });
  expect(await lake.rows("t", "i::int, v")).toEqual([
    [0, 1],
    [2, 3],
    [3, 3],
    [4, 2],
    [5, 1],
  ]);
});
