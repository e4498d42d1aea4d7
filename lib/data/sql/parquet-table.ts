import { known } from "../../core/known.ts";
import type { Steps } from "../../core/runtime.ts";
import type { InputPath, ReadOptions } from "../formats/options.ts";
import { cutAndPack, splitSize, totalBytes } from "../formats/splits.ts";
import type { InputFile } from "../paths.ts";
import type { OpenTable } from "../tables/contract.ts";
import { DuckDb } from "./duckdb.ts";
import { type Footers, isPartOf, readFooters } from "./parquet-footers.ts";
import { loadSplits, type ParquetSplit, ROW_NUMBER, type Shapes } from "./parquet-scan.ts";
import { parseSchema, withChoices } from "./schema.ts";
import { NotParquetError } from "./sparse-file.ts";
import { type Column, nullRow } from "./sql-text.ts";
import {
  folderColumns,
  groupByFolder,
  listTable,
  type Queries,
  type QuerySource,
  type Schema,
} from "./table-source.ts";

export interface TableOptions extends ReadOptions {
  /** The only columns that the table has. */
  readonly columns?: readonly string[];
  /** SQL types for some columns, in place of those that the files suggest. A column that no file has is null. */
  readonly schema?: Schema;
  /** How decimals reach JavaScript from any query of this table: as the nearest number (the default), or as text. */
  readonly decimals?: "number" | "string";
}

/** A scan that reads only counts or folders still reads footers. */
const MIN_SHARE = 0.02;

export function parquetTable(path: InputPath, options: TableOptions): QuerySource<ParquetSplit, Shapes> {
  return { open: (steps) => open(steps, path, options), read: loadSplits };
}

async function open(
  steps: Steps,
  path: InputPath,
  options: TableOptions,
): Promise<OpenTable<Queries, ParquetSplit, Shapes>> {
  const { files, batch, examples } = await listTable(steps, path, options);
  const footers = await readFooters(steps, examples);
  if (examples.length > 0 && footers.shapes.length === 0) {
    throw new NotParquetError(`${examples[0]?.key} is not Parquet, or is cut short.`);
  }
  const stored = new Set(footers.shapes.flat().map(({ name }) => name.toLowerCase()));
  const inFolders = folderColumns(examples).filter((name) => !stored.has(name.toLowerCase()));
  const [only = [], ...more] = footers.shapes;
  const [united, declared] =
    more.length === 0 && !options.schema
      ? [only, []]
      : await steps.step("unite columns", [options.schema], () =>
          DuckDb.use(async (db) => [await unite(db, footers), await parseSchema(db, options.schema)]),
        );
  const found = [...(united ?? []), ...inFolders.map((name) => ({ name, type: "VARCHAR" }))];
  const columns = withChoices(found, declared ?? [], options.columns);
  const { folders, filesIn } = groupByFolder(files, inFolders);
  const shapeOf = new Map(examples.map((file, index) => [file.key, known(footers.shapeOf[index])]));

  return {
    batch,
    describe: async () => ({ columns, rows: footers.rows, distinct: distinctOf(footers), folders }),
    async scan({ conf }, request) {
      const kept = filesIn(request.folders);
      // A task's work follows the columns that it reads, and not the size of their files.
      const share = shareOf(footers, request.columns);
      const scaled = kept.map((file) => ({ ...file, size: Math.ceil(file.size * share) }));
      const size = Math.ceil(splitSize(scaled, conf, options) / share);
      const shapeIn = ({ key }: InputFile): number => known(shapeOf.get(key));
      const isWhole = footers.shapes.map((shape) => shape.some(({ name }) => name.toLowerCase() === ROW_NUMBER));
      const partitions = cutAndPack(kept, size, (file) => !isWhole[shapeIn(file)]).map((splits) =>
        splits.map((split) => ({ ...split, shape: shapeIn(split.file) })),
      );
      return { partitions, common: footers.shapes, bytes: totalBytes(scaled), files: kept };
    },
  };
}

/** By name, each in a type that holds what every file has. */
export async function unite(db: DuckDb, { shapes }: Footers): Promise<Column[]> {
  return shapes.length === 0 ? [] : db.describe(shapes.map(nullRow).join(" UNION ALL BY NAME "));
}

function shareOf({ chunks }: Footers, columns: readonly Column[]): number {
  let [read, all] = [0, 1];
  for (const [path, bytes] of chunks) {
    all += bytes;
    if (columns.some(({ name }) => isPartOf(path, name))) read += bytes;
  }
  return Math.max(MIN_SHARE, read / all);
}

function distinctOf({ chunks }: Footers): Record<string, number> {
  const ranges = new Map<string, [number, number]>();
  for (const [path, , least, greatest] of chunks) {
    if (least === null || greatest === null) continue;
    const [low, high] = ranges.get(path) ?? [least, greatest];
    ranges.set(path, [Math.min(low, least), Math.max(high, greatest)]);
  }
  return Object.fromEntries([...ranges].map(([path, [low, high]]) => [path, high - low + 1]));
}
