// The part of `npm run bench` that changes an Iceberg table, on Flintwork and on Spark in its merge-on-read mode.
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { type Metadata, parseJson, toJson } from "../../lib/data/tables/iceberg/metadata.ts";
import { installRuntime, JAR } from "../iceberg/install.ts";
import { flintworkRun, sparkCommand } from "./engines.ts";
import { type Command, type Measurement, measure, withScratch } from "./measure.ts";
import { medianOf, megabytes, printTable, seconds, times } from "./report.ts";

const ROWS = 3_000_000;
const ROOT = resolve(".bench/changes");
/** Iceberg stores absolute paths, so each run gets a copy of the table in the place where it was made. */
const TABLE = `${ROOT}/db/orders`;
const CHANGES = `${ROOT}/changes`;

const CASES = [
  { work: "merge", title: "Merge a thirtieth as many changes", from: "whole" },
  { work: "delete", title: "Delete 1%", from: "whole" },
  { work: "compact", title: "Compact, after that delete", from: "thinned" },
];

/** `repeats` is 0 for an engine that is left out. */
export async function compareChanges(
  scale: number,
  repeats: Record<"flintwork" | "spark", number>,
  conf: readonly string[],
): Promise<void> {
  const size = Math.round(ROWS * scale);
  const args = (work: string) =>
    Object.entries({ work, table: TABLE, changes: CHANGES, size }).map(([name, value]) => `--arg=${name}=${value}`);
  const flintwork = (work: string) =>
    withScratch((scratch) =>
      measure(
        flintworkRun("change-table", scratch, [...args(work), ...conf.flatMap((each) => ["--conf", each])]),
        scratch,
      ),
    );
  const engines = {
    flintwork,
    spark: (work: string) => withScratch((scratch) => measure(inSpark(work, scratch), scratch)),
  };
  if (repeats.spark > 0) installRuntime();

  rmSync(ROOT, { recursive: true, force: true });
  mkdirSync(ROOT, { recursive: true });
  await flintwork("make");
  setProperties();
  cpSync(TABLE, `${ROOT}/whole`, { recursive: true });
  await flintwork("delete");
  cpSync(TABLE, `${ROOT}/thinned`, { recursive: true });

  const rows: string[][] = [];
  for (const { work, title, from } of CASES) {
    const runs: Record<keyof typeof engines, Measurement[]> = { flintwork: [], spark: [] };
    const answers = new Set<string>();
    for (let round = 0; round < Math.max(repeats.flintwork, repeats.spark); round++) {
      for (const engine of (["spark", "flintwork"] as const).filter((each) => round < repeats[each])) {
        rmSync(TABLE, { recursive: true });
        cpSync(`${ROOT}/${from}`, TABLE, { recursive: true });
        runs[engine].push(await engines[engine](work));
        answers.add((await flintwork("check")).stdout);
      }
    }
    if (answers.size > 1) throw new Error(`The runs left different rows after: ${title}`);
    const own = medianOf(runs.flintwork, "seconds");
    const spark = (["seconds", "workSeconds"] as const).map((figure) => {
      const value = medianOf(runs.spark, figure);
      return repeats.spark > 0 ? `${seconds(value)} (${times(value / own)})` : "";
    });
    rows.push([title, seconds(own), ...spark, megabytes(medianOf(runs.flintwork, "peakBytes"))]);
  }
  rmSync(ROOT, { recursive: true });
  printTable(
    `Changes to an Iceberg table of ${size} rows: medians of the whole process. Every run left the same rows.`,
    ["Workload", "Flintwork", "Spark", "Spark without its start-up", "Flintwork's peak memory"],
    rows,
  );
}

/** Both engines then write position deletes, with the same codec. */
function setProperties(): void {
  const file = `${TABLE}/metadata/v1.metadata.json`;
  const metadata = parseJson<Metadata>(readFileSync(file, "utf8"));
  const modes = { "write.merge.mode": "merge-on-read", "write.delete.mode": "merge-on-read" };
  writeFileSync(file, toJson({ ...metadata, properties: { ...modes, "write.parquet.compression-codec": "snappy" } }));
}

function inSpark(work: string, scratch: string): Command {
  const conf = Object.entries({
    "spark.driver.extraClassPath": JAR,
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.shuffle.partitions": 2,
    "spark.sql.warehouse.dir": scratch,
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": ROOT,
  }).flatMap(([key, value]) => ["--conf", `${key}=${value}`]);
  return sparkCommand([...conf, "test/bench/peers/spark_changes.py", work, CHANGES], scratch);
}
