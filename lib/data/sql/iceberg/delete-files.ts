import { writeFileSync } from "node:fs";
import { PermanentError } from "../../../core/errors.ts";
import { inParallel } from "../../../core/in-parallel.ts";
import { known } from "../../../core/known.ts";
import type { TaskScope } from "../../../core/runtime.ts";
import { readRange } from "../../formats/file-bytes.ts";
import { deletedRanges } from "../../tables/iceberg/deletion-vector.ts";
import { DELETED_PATH_ID, DELETED_POSITION_ID, type Deletes } from "../../tables/iceberg/plan-files.ts";
import type { Field, NameMapping } from "../../tables/iceberg/schema.ts";
import { readParquet } from "../parquet-footers.ts";
import { copyAround } from "../sparse-file.ts";
import { quotePath, quoteText } from "../sql-text.ts";
import type { QueryScope } from "../table-source.ts";
import { findFile, openFile } from "./open-file.ts";
import { aliasesOf, fieldSql, type StoredField, storedFieldsOf } from "./stored-fields.ts";

type Path = readonly Field[];

const POSITION_FIELDS: readonly Path[] = [
  [{ id: DELETED_PATH_ID, name: "file_path", required: true, type: "string" }],
  [{ id: DELETED_POSITION_ID, name: "pos", required: true, type: "long" }],
];
const POSITION_MAPPING = POSITION_FIELDS.flat().map(({ id, name }) => ({ "field-id": id, names: [name] }));

const PARALLEL_FILES = 16;

/** The delete files of a task's splits, on its disk. */
export class DeleteFiles {
  private constructor(
    private readonly copies: ReadonlyMap<string, { readonly path: string; readonly stored: readonly StoredField[] }>,
    private readonly keys: readonly Path[],
    private readonly task: TaskScope,
  ) {}

  static async open(
    all: readonly Deletes[],
    { db, task }: QueryScope,
    { keys, mapping = [] }: { readonly keys: readonly Path[]; readonly mapping: readonly NameMapping[] | undefined },
  ): Promise<DeleteFiles> {
    const locations = [...new Set(all.flatMap(({ kind, path }) => (kind === "vector" ? [] : path)))];
    const copy = async (location: string): ReturnType<typeof openFile> => {
      const opened = await openFile(location, task);
      if (opened.copiedFrom !== undefined) await copyAround(opened.file, [], opened.copiedFrom, opened.path, task);
      return opened;
    };
    const opened = await inParallel(locations, copy, PARALLEL_FILES);
    const stored = await storedFieldsOf(db, opened, [...POSITION_MAPPING, ...mapping]);
    const copies = opened.map(({ path }, at) => [known(locations[at]), { path, stored: known(stored[at]) }] as const);
    return new DeleteFiles(new Map(copies), keys, task);
  }

  /** What must hold of a row of a data file that is still there. `own` gives its value of a field. */
  async conditionsFor(
    { path, deletes }: { readonly path: string; readonly deletes: readonly Deletes[] },
    own: (key: Path) => string,
  ): Promise<string[]> {
    const positions: string[] = [];
    const byKeys = new Map<string, { keys: readonly Path[]; paths: string[] }>();
    for (const each of deletes) {
      if (each.kind === "vector") positions.push(await this.readVector(each));
      if (each.kind !== "equality") continue;
      const keys = each.ids.map((id) => known(this.keys.find((key) => key.at(-1)?.id === id)));
      if (!byKeys.get(String(each.ids))?.paths.push(each.path))
        byKeys.set(String(each.ids), { keys, paths: [each.path] });
    }
    const listed = deletes.flatMap((each) => (each.kind === "positions" ? each.path : []));
    if (listed.length > 0)
      positions.push(`SELECT k1 FROM (${this.read(listed, POSITION_FIELDS)}) WHERE k0 = ${quoteText(path)}`);
    return [
      ...positions.map(
        (query) => `NOT EXISTS (FROM (${query}) gone(position) WHERE gone.position = data.file_row_number)`,
      ),
      ...[...byKeys.values()].map(({ keys, paths }) => {
        const tests = keys.map((key, index) => `gone.k${index} IS NOT DISTINCT FROM ${own(key)}`);
        return `NOT EXISTS (FROM (${this.read(paths, keys)}) gone WHERE ${tests.join(" AND ")})`;
      }),
    ];
  }

  /** A query of some fields of some files, as `k0`, `k1` and so on. */
  private read(locations: readonly string[], keys: readonly Path[]): string {
    const byShape = new Map<string, { stored: readonly StoredField[]; paths: string[] }>();
    for (const location of locations) {
      const { path, stored } = known(this.copies.get(location));
      const lacking = keys.find(([top]) => !stored.some(({ id }) => id === top?.id));
      if (lacking) throw new PermanentError(`The delete file ${location} lacks the column ${lacking[0]?.name}.`);
      const shape = JSON.stringify(stored);
      if (!byShape.get(shape)?.paths.push(path)) byShape.set(shape, { stored, paths: [path] });
    }
    const selects = [...byShape.values()].map(({ stored, paths }) => {
      const items = keys.map((key, index) => `${fieldSql(key, stored, new Map())} AS k${index}`);
      return `SELECT ${items.join(", ")} FROM ${readParquet(paths)} deletes(${aliasesOf(stored)})`;
    });
    return selects.join(" UNION ALL ");
  }

  private async readVector({ path, start, end }: Deletes & { kind: "vector" }): Promise<string> {
    const blob = await readRange(await findFile(path, this.task), start, end, this.task);
    const copy = this.task.scratchFile();
    writeFileSync(copy, ["0,0", ...deletedRanges(blob, path)].join("\n"));
    const layout = "auto_detect = false, header = false, columns = {first: 'BIGINT', past: 'BIGINT'}";
    return `SELECT unnest(range(first, past)) FROM read_csv(${quotePath(copy)}, ${layout})`;
  }
}
