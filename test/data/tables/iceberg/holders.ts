import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { readAvro } from "../../../../lib/data/tables/iceberg/avro.ts";
import { FIELD_NAMES } from "../../../../lib/data/tables/iceberg/manifest-schemas.ts";
import { duck } from "../../../api/sql/folder.ts";

/** The files under a folder that hold some text, in any form. */
export async function holders(folder: string, text: string) {
  const found = [];
  for (const entry of readdirSync(folder, { recursive: true, withFileTypes: true }).filter((each) => each.isFile())) {
    const path = join(entry.parentPath, entry.name);
    const bytes = readFileSync(path);
    const read = path.endsWith(".avro")
      ? await readAvro(bytes, FIELD_NAMES, path)
      : path.endsWith(".parquet")
        ? await duck(`from '${path}'`)
        : "";
    const shown = bytes.toString() + inspect(read, { depth: null, maxArrayLength: null });
    if (
      shown.includes(text) ||
      shown.includes(
        Buffer.from(text)
          .toString("hex")
          .replace(/(..)(?!$)/g, "$1 "),
      )
    )
      found.push(path);
  }
  return found;
}
