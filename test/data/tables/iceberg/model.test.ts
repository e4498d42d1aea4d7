import { expect, test } from "vitest";
import { Random } from "../../../simulation/world/random.ts";
import { Lake } from "./lake.ts";
import { Model, perform, randomOperation, sorted } from "./operations.ts";

const [FIRST, LAST] = (process.env.SEEDS ?? "1..4").split("..").map(Number);
const LAYOUTS = [[], ["bucket(3, id)"], ["truncate(4, id)", "lsn"]];
/** No input is small enough to copy, or to leave in one task. */
const SPREAD = { "default.parallelism": "2", "sql.autoBroadcastJoinThreshold": "-1" };

test.each(Array.from({ length: LAST - FIRST + 1 }, (_, at) => FIRST + at))(
  "random operations leave a table as they leave an array: seed %i",
  async (seed) => {
    const [random, lake, model] = [new Random(seed).fork(), new Lake(), new Model()];
    const partitionBy = LAYOUTS[seed % LAYOUTS.length];
    for (let run = 0; run < 5; run++) {
      const operations = Array.from({ length: random.int(1, 4) }, () => randomOperation(random, true));
      if (run === 0) operations.unshift({ type: "append", ids: [1, 2, 3, 4, 5, 6, 7, 8] });
      const fails = run > 0 && random.chance(0.15);
      const before = sorted(model.rows);
      const body = async (db) => {
        const table = db.iceberg("t", { partitionBy });
        // They are not awaited, and still apply in order.
        await Promise.all(operations.map((operation) => perform(db, table, operation)));
        if (fails) throw new Error("planned");
        return (await table.collect()).map(Object.values);
      };
      const running = lake.sql(body, undefined, seed % 2 === 0 ? SPREAD : {});
      if (fails) await expect(running).rejects.toThrow("planned");
      else {
        for (const operation of operations) model.apply(operation);
        expect(sorted(await running), JSON.stringify({ before, operations })).toEqual(sorted(model.rows));
      }
      expect(sorted(await lake.rows("t"))).toEqual(sorted(model.rows));
    }
  },
);
