// Mistakes that a planner could make. The differential test must notice each: npm run fuzz:sql -- planted
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { build } from "esbuild";
import type { Mode } from "./differential.ts";

export interface Bug {
  readonly name: string;
  readonly file: string;
  readonly replace: string;
  readonly with: string;
  readonly mode?: Mode;
}

export const BUGS: readonly Bug[] = [
  {
    name: "The preserved side of an outer join is copied",
    file: "joins.ts",
    replace: '[type === "INNER", type !== "FULL"]',
    with: "[true, true]",
    mode: "copying",
  },
  {
    name: "A task of a not-in sees only the nulls of its own share",
    file: "subqueries.ts",
    replace: "tie.seesNulls && !isWhole(met)",
    with: "false",
  },
  {
    name: "Keys are hashed in their own types",
    file: "hash-keys.ts",
    replace: "as }) => `TRY_CAST(",
    with: "as }) => spellings[0] ?? `TRY_CAST(",
  },
  {
    name: "An aggregate trusts any hashing of its input",
    file: "hash-keys.ts",
    replace: "keys.some(({ sql }) => spellings.includes(sql))",
    with: "true",
  },
  {
    name: "Distinct values are counted in each task",
    file: "../bind/aggregate-calls.ts",
    replace: "call.distinct && !dropsDuplicates",
    with: "false",
  },
  {
    name: "A running window counts its own range among the earlier ones",
    file: "running.ts",
    replace: "} < (",
    with: "} <= (",
  },
  {
    name: "Each partition's first rows leave out the offset",
    file: "sorts.ts",
    replace: "limit: limit + offset, offset: 0",
    with: "limit, offset",
  },
  {
    name: "A condition of an outer join's where goes into its on",
    file: "push-filters.ts",
    replace: 'if (type === "INNER") {',
    with: 'if (type === "INNER" || type === "LEFT") {',
  },
];

/** The differential test's own module, built with a bug in the planner. */
export async function withBug(bug: Bug): Promise<typeof import("./differential.ts")> {
  mkdirSync(".flintwork", { recursive: true });
  const outfile = resolve(`.flintwork/planted-${process.pid}-${BUGS.indexOf(bug)}.mjs`);
  const path = resolve("lib/api/sql/plan", bug.file);
  const source = readFileSync(path, "utf8");
  if (!source.includes(bug.replace)) throw new Error(`"${bug.name}" no longer fits ${bug.file}`);
  const contents = source.replace(bug.replace, bug.with);
  await build({
    entryPoints: ["test/api/sql/differential.ts"],
    outfile,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    plugins: [
      {
        name: "plant",
        setup: (on) =>
          on.onLoad({ filter: /\.ts$/ }, (file) => (file.path === path ? { contents, loader: "ts" } : null)),
      },
    ],
  });
  return import(outfile).finally(() => rmSync(outfile));
}

/** The first seed whose query shows the bug as wrong rows. */
export async function firstCatch(bug: Bug, folder: string, from: number, count: number): Promise<number | undefined> {
  const { compare, plannerAlone, randomCases, writeTables } = await withBug(bug);
  const tables = await writeTables(folder);
  try {
    for (let seed = from; seed < from + count; seed++) {
      const { differences } = await compare(tables, plannerAlone, randomCases(seed, 1), [bug.mode ?? "forced"]);
      if (differences.some(({ actual }) => !/^\w*Error/.test(actual[0] ?? ""))) return seed;
    }
  } finally {
    tables.db.close();
  }
}
