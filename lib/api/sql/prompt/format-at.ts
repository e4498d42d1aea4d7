import { FlintworkError } from "../../../core/errors.ts";
import type { Blobs } from "../../../core/ports.ts";
import type { Steps } from "../../../core/runtime.ts";
import { asFolder, resolvePath } from "../../../data/paths.ts";
import { listInput } from "../../../data/tables/folder/listing/list-input.ts";
import { tablesAmong } from "../../../data/tables/folder/listing/table-formats.ts";
import { isMetadataFile } from "../../../data/tables/iceberg/catalogs/folder-catalog.ts";

export type TableFormat = "parquet" | "csv" | "json" | "iceberg";

const ENDINGS: readonly (readonly [RegExp, TableFormat])[] = [
  [/\.(parquet|parq|pq)$/i, "parquet"],
  [/\.[ct]sv(\.gz|\.zstd?)?$/i, "csv"],
  [/\.(jsonl?|ndjson)(\.gz|\.zstd?)?$/i, "json"],
];

const FIRST_BYTES = 256;

/** Which reader a path or an address needs. */
export async function formatAt(steps: Steps, path: string): Promise<TableFormat> {
  if (/^(glue|s3tables):\/\//i.test(path) || isMetadataFile(path)) return "iceberg";
  const key = resolvePath(path, steps.cwd);
  if (await steps.step("look for metadata", [key], ({ files }) => isIceberg(files, key))) return "iceberg";

  const { files } = await listInput(steps, path, { allowEmpty: true });
  const examples = new Map<TableFormat | undefined, string>();
  for (const file of files) {
    if (file.size > 0) examples.set(ENDINGS.find(([ending]) => ending.test(file.key))?.[1], file.key);
  }
  const [first, second] = examples;
  if (!first) throw new FlintworkError(`There is no table at '${path}': it matches no file, or only empty files.`);
  if (second) {
    const both = `${first[1]} and ${second[1]}`;
    throw new FlintworkError(`'${path}' has files of several kinds, such as ${both}. Choose some with a glob.`);
  }
  const [format, example] = first;
  return format ?? steps.step("read first bytes", [example], (io) => formatByContent(io.files, example));
}

async function isIceberg(files: Blobs, key: string): Promise<boolean> {
  const folder = asFolder(key);
  return tablesAmong((await files.list(`${folder}metadata/`)).blobs, folder).some((table) => table.folder === folder);
}

/** Athena and Firehose give their files no ending. */
async function formatByContent(files: Blobs, key: string): Promise<TableFormat> {
  const start = Buffer.from((await files.get(key, { range: { start: 0, end: FIRST_BYTES } })) ?? []).toString();
  if (start.startsWith("PAR1")) return "parquet";
  if (/^\s*(\{\s*"|\[\s*\{)/.test(start)) return "json";
  if (/^[^\0\n]*[,;\t|]/.test(start) && !start.includes("\0")) return "csv";
  throw new FlintworkError(`Cannot tell the format of ${key}. A program can read it with db.csv or db.json.`);
}
