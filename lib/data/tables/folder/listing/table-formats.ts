import { FlintworkError, messageOf, PermanentError } from "../../../../core/errors.ts";
import type { BlobInfo, Blobs } from "../../../../core/ports.ts";
import { isHidden } from "../../../paths.ts";

/** A folder whose log says which of its files count. Read as plain files, it would give removed rows too. */
export interface LoggedTable {
  readonly format: string;
  readonly folder: string;
}

const FORMATS = [
  { format: "a Delta Lake", log: "_delta_log/", marker: /(?:^|\/)(_delta_log\/)/ },
  { format: "a Hudi", log: ".hoodie/", marker: /(?:^|\/)(\.hoodie\/)/ },
  {
    format: "an Iceberg",
    log: "metadata/",
    // The first page of a long log may hold only manifests, as Iceberg's library names them or as Flintwork does.
    marker:
      /(?:^|\/)(metadata\/)(?:[^/]+\.metadata\.json(?:\.gz)?|version-hint\.text|snap-\d[^/]*\.avro|[^/]+-m(?:\d+|[\da-f]{8}-\w+)\.avro)$/,
  },
];

export function isTableData({ key }: BlobInfo): boolean {
  return /\.(parquet|orc|avro)$/i.test(key);
}

/** The tables at or below `folder` whose logs show in a page of its listing. */
export function tablesAmong(blobs: readonly BlobInfo[], folder: string): LoggedTable[] {
  const tables = new Map<string, LoggedTable>();
  for (const { key } of blobs) {
    for (const { format, marker } of FORMATS) {
      const match = marker.exec(key.slice(folder.length));
      if (!match) continue;
      const root = key.slice(0, folder.length + match.index + match[0].indexOf(match[1] ?? ""));
      tables.set(root, { format, folder: root });
    }
  }
  return [...tables.values()];
}

/** Gives the tables that a folder lies inside. It asks about each outer folder once. */
export function tablesAround(files: Blobs): (folder: string) => Promise<LoggedTable[]> {
  const asked = new Map<string, Promise<LoggedTable[]>>();

  async function probe(outer: string, log: string): Promise<LoggedTable[]> {
    try {
      return tablesAmong((await files.list(outer + log)).blobs, outer).filter(({ folder }) => folder === outer);
    } catch (error) {
      // Permission to read a folder does not imply permission to list the folders above it.
      if (error instanceof PermanentError || messageOf(error).startsWith("EACCES")) return [];
      throw error;
    }
  }

  return async (folder) => {
    const probes: Promise<LoggedTable[]>[] = [];
    for (let rest = folder; ; ) {
      const [, outer, name = ""] = /^((?:s3:\/\/[^/]+)?(?:\/.*)?\/)([^/]+)\/$/s.exec(rest) ?? [];
      // The log itself is not the table's data, and may be read.
      if (!outer || outer === "s3://" || isHidden(name)) return (await Promise.all(probes)).flat();
      for (const { log } of FORMATS.filter(({ log }) => log !== "metadata/" || name === "data")) {
        const answer = asked.get(outer + log) ?? probe(outer, log);
        asked.set(outer + log, answer);
        probes.push(answer);
      }
      rest = outer;
    }
  };
}

export function refuseTables(tables: readonly LoggedTable[], files: readonly BlobInfo[]): void {
  const table = tables.find(({ folder }) => files.some(({ key }) => key.startsWith(folder)));
  if (!table) return;
  if (table.format === "an Iceberg") {
    throw new FlintworkError(
      `${table.folder} is an Iceberg table, whose files also hold rows that were removed or replaced. Read it with db.iceberg, from flintwork/sql.`,
    );
  }
  throw new FlintworkError(
    `${table.folder} is ${table.format} table, which Flintwork cannot read: its files also hold rows that were ` +
      "removed or replaced. Export it as plain Parquet, or give the path of each file that you want.",
  );
}
