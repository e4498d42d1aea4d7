import { closest } from "fastest-levenshtein";
import { FlintworkError } from "../../../../core/errors.ts";
import type { BlobInfo } from "../../../../core/ports.ts";
import type { ActionSteps, Steps, TaskScope } from "../../../../core/runtime.ts";
import { type Columns, sameColumns, sameType, typeName } from "../../../columns/column-type.ts";
import { addSeen, losesDigits } from "../../../columns/inference.ts";
import { RETYPE_HELP, SaveSchema, type TypeSources } from "../../../columns/save-schema.ts";
import type { ParquetSaveOptions } from "../../../formats/options.ts";
import { type DateNaming, partitionIdentity } from "../../../hive-partitions.ts";
import { asFolder, folderOf, resolvePath } from "../../../paths.ts";
import type { RecordJobs } from "../../contract.ts";
import { type SaveResult, saveFiles } from "../publishing/save-files.ts";
import { gathered } from "./gather.ts";
import { type FileFormat, type WrittenFile, writePartition } from "./write-partition.ts";

// Other tools refuse a folder whose files disagree, but a task sees only its own records. So each writes with the best
// types that it knows, the driver settles the columns from what they all saw, and a second job writes again the files
// that differ. There usually are none.

type ParquetPart = WrittenFile<Columns>;

const NONE: Columns = new Map();
const TOPIC = "Parquet columns";

/** The libraries are loaded only in the tasks and steps that use them: the body may not wait for an import. */
const writing = (): Promise<typeof import("./row-group-writer.ts")> => import("./row-group-writer.ts");
const tables = (): Promise<typeof import("./table-columns.ts")> => import("./table-columns.ts");

export function saveParquet<T>(
  steps: ActionSteps,
  { run: runJob, inputColumns }: RecordJobs<T>,
  path: string,
  options: ParquetSaveOptions,
): Promise<SaveResult> {
  const folder = asFolder(resolvePath(path, steps.cwd));
  const partitionBy = [options.partitionBy ?? []].flat();
  const fields = Object.entries(options.schema ?? {}).filter(([name]) => !partitionBy.includes(name));
  const schema = options.schema && new Map(fields);
  /** The table's columns as the files were written for them. */
  let table = NONE;

  function readTable(stays: (name: string) => boolean): Promise<Columns> {
    return steps.step("read table types", [], async ({ files }) => {
      const { filesThatStay, tableColumns } = await tables();
      return tableColumns(files, await filesThatStay(files, folder, stays), partitionBy, schema);
    });
  }

  async function stage(staging: string): Promise<ParquetPart[]> {
    const input = new Map((!schema && (await inputColumns())) || []);
    // A copy keeps even the null type, but a table that will grow must not begin with it.
    const willGrow = options.append || partitionBy.length > 0;
    for (const [name, { type }] of input) if (willGrow && type === "null") input.delete(name);
    if (options.append) table = await readTable(() => true);
    const sources = { table, schema, input };
    const write = await gathered(runJob, options, (task) =>
      parquetFormat(new SaveSchema(sources), sources, options, task),
    );
    const results = await write(async (batches, task) => {
      const own = new SaveSchema(sources);
      const files = await writePartition(
        batches,
        task,
        parquetFormat(own, sources, options, task),
        partitionBy,
        staging,
      );
      return { seen: own.seen, ...packed(files) };
    });
    const byTask = results.map(unpacked);
    const all = byTask.flat();
    if (all.length === 0) return all;

    // Which folders an overwrite leaves alone is known only now.
    if (options.overwrite && options.overwrite !== "all" && partitionBy.length > 0)
      table = await readTable(notReplacedBy(all));
    const whole = new SaveSchema({ table, schema, input });
    for (const { seen } of results) addSeen(whole.seen, seen);
    if (schema && all.some(({ rows }) => rows > 0)) warnOfUnused(steps, path, schema, [...whole.seen.keys()]);
    const columns = whole.columns();
    compareWithTable(steps, path, whole, table, schema);

    const differs = (file: ParquetPart): boolean => !sameColumns(file.signature, columns);
    const work = byTask.map((files) => files.filter(differs)).filter((files) => files.length > 0);
    if (work.length === 0) return all;
    const again = await runJob(
      async (_, task) => {
        const { openScope, restage } = await writing();
        return restage(work[task.context.partitionId] ?? [], columns, staging, await openScope(task, whole, options));
      },
      { emptyPartitions: work.length },
    );
    const replacements = new Map(again.flat());
    return all.map((file) => ({ ...file, ...replacements.get(file.key), signature: columns }));
  }

  /** Another run may have begun the table, or added a column to it, since it was read. */
  async function check([file]: readonly ParquetPart[], kept: readonly BlobInfo[], held: Steps): Promise<void> {
    if (!file || kept.length === 0) return;
    const now = await held.step("check table types", [], async ({ files }) =>
      (await tables()).tableColumns(files, kept, partitionBy, schema),
    );
    for (const [name, type] of now) {
      const own = file.signature.get(name) ?? "null";
      const isNew = (table.get(name) ?? "null") === "null";
      if (!isNew || type === "null" || own === "null" || sameType(type, own)) continue;
      throw new FlintworkError(
        `${path} now has the column "${name}" as ${typeName(type)}, and this save has it as ${typeName(own)}. ` +
          "Run it again, and it will take the table's type.",
      );
    }
  }

  return saveFiles(steps, path, options, { stage, check });
}

function parquetFormat(
  schema: SaveSchema,
  { input }: TypeSources,
  options: ParquetSaveOptions,
  task: TaskScope,
): FileFormat<Columns> {
  function dateNaming(column: string): DateNaming {
    if (options.schema?.[column] === "date") return "day";
    const type = options.schema?.[column] ?? input.get(column)?.type;
    return typeof type === "string" && /timestamp/i.test(type) ? "instant" : "either";
  }
  return {
    extension: ".parquet",
    writesEmpty: options.schema !== undefined,
    dateNaming,
    async open(file) {
      const { openScope, RowGroupWriter } = await writing();
      return new RowGroupWriter(file, await openScope(task, schema, options));
    },
  };
}

interface PackedFiles {
  readonly files: WrittenFile<number>[];
  readonly signatures: Columns[];
}

/** A task's files mostly have the same columns, which its result then holds once. */
function packed(files: readonly ParquetPart[]): PackedFiles {
  const signatures = [...new Set(files.map(({ signature }) => signature))];
  return { signatures, files: files.map((file) => ({ ...file, signature: signatures.indexOf(file.signature) })) };
}

function unpacked({ files, signatures }: PackedFiles): ParquetPart[] {
  return files.map((file) => ({ ...file, signature: signatures[file.signature] ?? NONE }));
}

function notReplacedBy(files: readonly ParquetPart[]): (name: string) => boolean {
  const typed = [...new Set(files.flatMap(({ typedColumns }) => typedColumns ?? []))];
  const replaced = new Set(
    [...new Set(files.map(({ name }) => folderOf(name)))].map((name) => partitionIdentity(name, typed)),
  );
  return (name) => !replaced.has(partitionIdentity(folderOf(name), typed));
}

function warnOfUnused(steps: Steps, path: string, schema: Columns, seen: readonly string[]): void {
  const unwritten = seen.filter((name) => !schema.has(name));
  for (const name of schema.keys()) {
    if (seen.includes(name)) continue;
    const guess = unwritten.length > 0 ? ` Did you mean "${closest(name, unwritten)}"?` : "";
    steps.warn(TOPIC, `${path}: no record has the schema's field "${name}", so it is all null.${guess}`);
  }
}

/** Tells of whatever could surprise a reader of the table, and refuses what would break one. */
function compareWithTable(
  steps: Steps,
  path: string,
  whole: SaveSchema,
  table: Columns,
  schema: Columns | undefined,
): void {
  for (const [name, type] of whole.columns()) {
    const before = table.get(name);
    const alike = !before && [...table.keys()].find((other) => other.toLowerCase() === name.toLowerCase());
    if (alike)
      throw new FlintworkError(`${path} has the column "${alike}", and this save has "${name}". Rename the field.`);
    const warn = (what: string): void => steps.warn(TOPIC, `${path}: the column "${name}" ${what}`);
    const asked = schema?.get(name) ?? type;
    if (!sameType(asked, type)) warn(`is written as ${typeName(type)}, as the table has it, not ${typeName(asked)}.`);
    if (before && !sameType(before, type) && !schema?.has(name)) {
      throw new FlintworkError(
        `${path} has the column "${name}" as ${typeName(before)}, and this save has it as ${typeName(type)}. ` +
          `Other tools could not read these files with the older ones, so ${RETYPE_HELP}`,
      );
    }
    if (losesDigits(whole.seen.get(name), type)) {
      warn(`has times with more digits than ${typeName(type)} holds. Those digits are dropped.`);
    }
    if (whole.isGuessed(name)) {
      warn("holds only nulls, and is written as a string. Give saveAsParquet a schema if it will hold anything else.");
    } else if (table.size > 0 && !sameType(before ?? "null", type)) {
      warn("is missing or has no type in older files. Other tools must merge the files' schemas to read it.");
    }
  }
}
