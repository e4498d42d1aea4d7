import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Steps } from "../../core/runtime.ts";
import type { InputPath, ReadOptions } from "../formats/options.ts";
import { cutAndPack, splitSize, spread, totalBytes } from "../formats/splits.ts";
import type { InputFile } from "../paths.ts";
import type { OpenTable } from "../tables/contract.ts";
import { DuckDb } from "./duckdb.ts";
import { Footers, isPartOf, NO_COLUMNS } from "./parquet-footers.ts";
import { loadSplits, type ParquetSplit, ROW_NUMBER, type Shapes } from "./parquet-scan.ts";
import { describeFields, parseSchema, withChoices } from "./schema.ts";
import type { Column } from "./sql-text.ts";
import { type Field, fieldsOf, named } from "./sql-types.ts";
import {
  folderColumns,
  groupByFolder,
  listTable,
  type Queries,
  type QuerySource,
  type Schema,
} from "./table-source.ts";
import { uniteTypes } from "./unite-types.ts";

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
const FIRST_FOOTERS = 16;

export function parquetTable(path: InputPath, options: TableOptions): QuerySource<ParquetSplit, Shapes> {
  return { open: (steps) => open(steps, path, options), read: loadSplits };
}

/** A partitioned table is described by a few footers, and then by those of the folders that each query keeps. */
async function open(
  steps: Steps,
  path: InputPath,
  options: TableOptions,
): Promise<OpenTable<Queries, ParquetSplit, Shapes>> {
  const { files, batch, examples } = await listTable(steps, path, options);
  const ofFolders = folderColumns(examples);
  const footers = new Footers();
  await footers.read(steps, ofFolders.length > 0 ? spread(examples, FIRST_FOOTERS) : examples);
  // A folder's column that the files have too rules none of them out.
  const isInFiles = ({ name }: Column): boolean => footers.shapes.some(({ fields }) => named(fields, name));
  if (footers.shapes.length === 0 || ofFolders.every(isInFiles)) await footers.read(steps, examples);
  if (footers.shapes.length === 0 && footers.problem) throw new PermanentError(footers.problem);
  const inFolders = ofFolders.filter((column) => !isInFiles(column));
  const { folders, filesIn } = groupByFolder(
    files,
    inFolders.map(({ name }) => name),
  );

  async function unite(steps: Steps): Promise<{ fields: Field[]; columns: Column[]; filesSeen: number }> {
    const stored = fieldsOf(uniteTypes(footers.held));
    const filesSeen = footers.shapeOf.size;
    const found = [...stored, ...inFolders.filter(({ name }) => !named(stored, name))];
    const lacks = [...Object.keys(options.schema ?? {}), ...(options.columns ?? [])].some(
      (name) => !named(found, name),
    );
    if (lacks && filesSeen < examples.length) return footers.read(steps, examples).then(() => unite(steps));
    const united = await steps.step("unite columns", [options.schema, options.columns], () =>
      DuckDb.use(async (db) => {
        const fields = withChoices(found, await parseSchema(db, options.schema), options.columns);
        return { fields, columns: await describeFields(db, fields) };
      }),
    );
    return { ...united, filesSeen };
  }
  let united = await unite(steps);

  return {
    batch,
    async describe() {
      const { fields, columns, filesSeen } = united;
      const rows = (footers.rows * totalBytes(examples)) / (footers.bytes || 1);
      const isPartial = filesSeen < examples.length;
      return { columns, fields, rows, distinct: distinctOf(footers), folders, ...(isPartial && { filesSeen }) };
    },
    async lookAt(steps, request) {
      await footers.read(steps, request ? filesIn(request.folders) : examples);
      while (united.filesSeen < footers.shapeOf.size) united = await unite(steps);
    },
    async scan({ conf }, request) {
      const shapeIn = ({ key }: InputFile): number => known(footers.shapeOf.get(key));
      const kept = filesIn(request.folders).filter((file) => shapeIn(file) !== NO_COLUMNS);
      // A task's work follows the columns that it reads, and not the size of their files.
      const share = shareOf(footers, request.columns);
      const scaled = kept.map((file) => ({ ...file, size: Math.ceil(file.size * share) }));
      const size = Math.ceil(splitSize(scaled, conf, options) / share);
      const isWhole = footers.shapes.map(({ fields }) => named(fields, ROW_NUMBER));
      const partitions = cutAndPack(kept, size, (file) => !isWhole[shapeIn(file)]).map((splits) =>
        splits.map((split) => ({ ...split, shape: shapeIn(split.file) })),
      );
      const common = { fields: united.fields, shapes: [...footers.shapes] };
      return { partitions, common, bytes: totalBytes(scaled), files: kept };
    },
  };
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
