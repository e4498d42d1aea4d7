import { FlintworkError } from "../../../../core/errors.ts";
import type { ActionSteps, Steps, TaskScope } from "../../../../core/runtime.ts";
import { areAtOdds, type Columns, sameColumns, sameType, typeName } from "../../../columns/column-type.ts";
import { addSeen } from "../../../columns/inference.ts";
import { checkNamed } from "../../../columns/misspelling.ts";
import { RETYPE_HELP, SaveSchema, type TypeSources } from "../../../columns/save-schema.ts";
import type { ParquetSaveOptions } from "../../../formats/options.ts";
import type { DateNaming } from "../../../hive-partitions.ts";
import type { RecordJobs } from "../../contract.ts";
import { type SaveResult, saveFiles } from "../publishing/save-files.ts";
import { gathered } from "./gather.ts";
import { COLUMNS_TOPIC, TableColumns } from "./table-columns.ts";
import { type FileFormat, type WrittenFile, writePartition } from "./write-partition.ts";

// Other tools refuse a folder whose files disagree, but a task sees only its own records. So each writes with the best
// types that it knows, the driver settles the columns from what they all saw, and a second job writes again the files
// that differ. There usually are none.

type ParquetPart = WrittenFile<Columns>;

const NONE: Columns = new Map();

/** The library is loaded only in the tasks that use it: the body may not wait for an import. */
const writing = (): Promise<typeof import("./row-group-writer.ts")> => import("./row-group-writer.ts");

export function saveParquet<T>(
  steps: ActionSteps,
  { run: runJob, inputColumns }: RecordJobs<T>,
  path: string,
  options: ParquetSaveOptions,
): Promise<SaveResult> {
  const partitionBy = [options.partitionBy ?? []].flat();
  const fields = Object.entries(options.schema ?? {}).filter(([name]) => !partitionBy.includes(name));
  const schema = options.schema && new Map(fields);
  const table = new TableColumns(steps, path, options);

  async function stage(staging: string): Promise<ParquetPart[]> {
    const input = new Map((!schema && (await inputColumns())) || []);
    // A one-off copy keeps the null type. A table that will grow must not start with it, since later rows may have
    // values.
    const willGrow = options.append || partitionBy.length > 0;
    for (const [name, { type }] of input) if (willGrow && type === "null") input.delete(name);
    await table.beforeWriting();
    const sources = { table: table.stored, schema, input };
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

    await table.afterWriting(all);
    const whole = new SaveSchema({ table: table.stored, schema, input });
    for (const { seen } of results) addSeen(whole.seen, seen);
    if (schema && all.some(({ rows }) => rows > 0)) {
      checkNamed(steps, path, [...schema.keys()], [...whole.seen.keys()]);
    }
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

  return saveFiles(steps, path, options, { stage, check: table.check });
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

/** Warns of anything that could surprise a reader of the table, and refuses what would break one. */
function compareWithTable(
  steps: Steps,
  path: string,
  whole: SaveSchema,
  beside: TableColumns,
  schema: Columns | undefined,
): void {
  const table = beside.stored;
  for (const [name, type] of whole.columns()) {
    const before = table.get(name);
    const alike = !before && [...table.keys()].find((other) => other.toLowerCase() === name.toLowerCase());
    if (alike)
      throw new FlintworkError(
        `${path} has the column "${alike}", and this save has "${name}". The names differ only in letter case. ` +
          "Rename the field.",
      );
    const warn = (what: string): void => steps.warn(COLUMNS_TOPIC, `${path}: the column "${name}" ${what}`);
    const asked = schema?.get(name) ?? type;
    if (!sameType(asked, type)) warn(`is written as ${typeName(type)}, as the table has it, not ${typeName(asked)}.`);
    if (before && areAtOdds(before, type)) {
      throw new FlintworkError(
        `${path} has the column "${name}" as ${typeName(before)}, and this save has it as ${typeName(type)}. ` +
          `Other tools could not read these files with the older ones, so ${RETYPE_HELP}`,
      );
    }
    if (whole.isGuessed(name)) {
      warn("holds only nulls, and is written as a string. Give saveAsParquet a schema if it will hold anything else.");
    } else if (table.size > 0 && !sameType(before ?? "null", type)) {
      beside.warnOfNew(name);
    }
  }
}
