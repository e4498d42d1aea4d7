import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { emptyMetrics } from "../../../lib/core/protocol/tasks.ts";
import type { TaskScope } from "../../../lib/core/runtime.ts";
import { batchesOf } from "../../../lib/data/shuffle/batches.ts";
import { Flow, Sharing } from "../../../lib/data/shuffle/flow.ts";
import { hashJoin } from "../../../lib/data/shuffle/hash-join.ts";
import type { Outer } from "../../../lib/data/shuffle/join-terms.ts";
import { observe, upTo } from "../../api/rdd/run.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";

type Pair = [unknown, unknown];

const INNER = { left: false, right: false };
const FULL = { left: true, right: true };
const SMALL = 2 ** 17;

/** With `reusing`, each side is a flow that hands on one key and one pair again and again, changed. */
async function start(left: Pair[], right: Pair[], outer: Outer, memory: number, reusing = false) {
  const [folder, metrics] = [temporaryFolder(), emptyMetrics()];
  let files = 0;
  const task = { memory, metrics, progress() {}, scratchFile: () => join(folder, `${files++}`) } as TaskScope;
  const side = (pairs: Pair[]) => {
    if (!reusing) return batchesOf(pairs);
    const one = [[0], 0];
    const apply = ([key, value]: Pair) => Object.assign(one, [Object.assign(one[0], [key]), value]);
    return new Flow(batchesOf(pairs), task).through({ expands: false, apply }, Sharing.reused);
  };
  const flow = Flow.of(
    await hashJoin(
      async () => side(left),
      side(right),
      outer,
      () => {},
      task,
    ),
    task,
  );
  return { flow, folder, metrics };
}

async function joined(...args: Parameters<typeof start>) {
  const { flow, ...rest } = await start(...args);
  const rows: string[] = [];
  await flow.each((row) => void rows.push(JSON.stringify(row)));
  return { rows, ...rest };
}

/** The rows that have a left side, worked out the plain way. */
function expected(left: Pair[], right: Pair[], outer: Outer) {
  const groups = new Map<string, unknown[]>(right.map(([key]) => [JSON.stringify(key), []]));
  for (const [key, value] of right) groups.get(JSON.stringify(key))?.push(value);
  return left.flatMap(([key, value]) =>
    (groups.get(JSON.stringify(key)) ?? (outer.left ? [null] : [])).map((match) =>
      JSON.stringify([key, [value, match]]),
    ),
  );
}

const pairs = (count: number, key: (row: number) => unknown, value = (row: number): unknown => row) =>
  upTo(count).map((row): Pair => [key(row), value(row)]);
const firstDifference = (a: string[], b: string[]) => [a.length - b.length, a.findIndex((row, i) => row !== b[i])];
const wide = (row: number) => `${row}`.padEnd(400, ".");

describe.each<[string, Pair[], Pair[]]>([
  ["repeated keys", pairs(4000, (row) => (row * 7) % 3000), pairs(5000, (row) => 1000 + ((row * 13) % 3500))],
  ["an empty left side", [], pairs(3000, String)],
  [
    "a hot key on each side",
    pairs(3000, (row) => (row % 2 ? 7 : row % 1000 === 0 ? "hot" : row)),
    pairs(
      5000,
      (row) => (row % 2 ? row : "hot"),
      (row) => (row % 5 ? { row } : undefined),
    ),
  ],
  ["parts that must be split again", pairs(3000, (row) => [row * 2, "k"]), pairs(4000, (row) => [row, "k"], wide)],
  [
    "values larger than a file's buffer",
    pairs(900, (row) => row % 300),
    pairs(
      200,
      (row) => row % 90,
      (row) => wide(row).repeat(row % 3 ? 8 : 0),
    ),
  ],
])("With %s, a join that spills", (name, left, right) => {
  test.each(name === "repeated keys" ? [INNER, FULL] : [FULL])(
    "gives the rows of one that does not, in order, and leaves no file (%j)",
    async (outer) => {
      const [spilled, held] = [await joined(left, right, outer, SMALL), await joined(left, right, outer, 2 ** 30)];
      const withLeft = expected(left, right, outer);
      expect([spilled.metrics.bytesSpilled > 0, held.metrics.bytesSpilled]).toEqual([true, 0]);
      expect(firstDifference(spilled.rows, held.rows)).toEqual([0, -1]);
      expect(firstDifference(spilled.rows.slice(0, withLeft.length), withLeft)).toEqual([0, -1]);
      expect(readdirSync(spilled.folder)).toEqual([]);
    },
  );
});

test("Keys and pairs that are reused are joined as they stood", async () => {
  const [left, right] = [pairs(3000, (row) => row), pairs(3000, (row) => row + 1000)];
  const wrapped = (side: Pair[]) => side.map(([key, value]): Pair => [[key], value]);
  const [spilled, held] = [
    await joined(left, right, FULL, SMALL, true),
    await joined(wrapped(left), wrapped(right), FULL, 2 ** 30),
  ];
  expect(spilled.metrics.bytesSpilled).toBeGreaterThan(0);
  expect(firstDifference(spilled.rows, held.rows)).toEqual([0, -1]);
});

test("A key whose values pass the limit is named, among other keys too, and the left side has no limit", async () => {
  const large = pairs(
    400,
    (row) => (row % 2 ? row : "hot"),
    (row) => "x".repeat(row % 2 ? 1 : 50_000),
  );
  await expect(joined([], large, INNER, SMALL)).rejects.toThrow("The group of key 'hot' needs more than 16 MiB");
  expect((await joined(large, [["hot", 0], ...pairs(3000, (row) => -1 - row)], INNER, SMALL)).rows).toHaveLength(200);
});

test.runIf(existsSync("/proc/self/fd"))("A join that is left half read closes its files", async () => {
  const open = () => readdirSync("/proc/self/fd").length;
  const before = open();
  const { flow } = await start(pairs(5000, Number), pairs(5000, Number), FULL, SMALL);
  let [rows, most] = [0, 0];
  await flow.each(() => {
    if (++rows === 500) most = open();
    return rows === 500;
  });
  expect([most > before + 16, open()]).toEqual([true, before]);
});

test("A join that spills still refuses keys that cannot match", async () => {
  const joining = observe(
    (sc) =>
      sc
        .parallelize(pairs(10, String))
        .join(sc.parallelize(pairs(3000, Number)), 1)
        .count(),
    { memory: SMALL },
  );
  await expect(joining).rejects.toThrow("matches nothing");
});
