import { appendFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { PermanentError } from "../../../../../core/errors.ts";
import { preview } from "../../../../../core/preview.ts";
import { asRow, type Row } from "../../../../columns/rows.ts";
import type { ParquetSaveOptions } from "../../../../formats/options.ts";
import type { FileWriter } from "../write-partition.ts";
import { inferType, PARQUET_TYPES, type ParquetType } from "./parquet-types.ts";

interface Column {
  readonly name: string;
  /** Unknown while the column has held only nulls. */
  type?: ParquetType;
  data: unknown[];
}

const CODECS = { none: "UNCOMPRESSED", snappy: "SNAPPY", gzip: "GZIP", zstd: "ZSTD" } as const;
const MAX_GROUP_ROWS = 200_000;

/** Gathers rows into columns, and writes a row group at each flush. The first one settles the schema. */
export class RowGroupWriter implements FileWriter {
  private readonly columns = new Map<string, Column>();
  private readonly bytes = new ByteWriter();
  private writer: ParquetWriter | undefined;
  private rows = 0;
  private held = 0;

  constructor(
    private readonly file: string,
    private readonly options: ParquetSaveOptions,
  ) {
    const inFolders = [options.partitionBy ?? []].flat();
    for (const [name, type] of Object.entries(options.schema ?? {})) {
      if (!inFolders.includes(name)) this.columns.set(name, { name, type: type as ParquetType, data: [] });
    }
  }

  write(records: readonly unknown[]): number {
    for (const record of records) {
      const row = asRow(record, "saveAsParquet");
      if (!this.options.schema) this.addColumns(row);
      for (const column of this.columns.values()) column.data.push(this.stored(row, column));
      if (++this.rows >= MAX_GROUP_ROWS) this.flush();
    }
    return this.held;
  }

  flush(): void {
    if (this.rows === 0) return;
    const columnData = [...this.columns.values()].map(({ name, data }) => ({ name, data }));
    this.started().write({ columnData, rowGroupSize: this.rows });
    for (const column of this.columns.values()) column.data = [];
    this.rows = 0;
    this.held = 0;
    this.drain();
  }

  close(): string | undefined {
    this.flush();
    const writer = this.started();
    // JSON is written as text and labelled last, because the library's own encoding of it rounds bigints.
    for (const element of writer.schema.slice(1)) {
      if (this.columns.get(element.name)?.type === "json") element.converted_type = "JSON";
    }
    writer.finish();
    this.drain();
    const types = [...this.columns.values()].map(({ name, type }) => `${name}: ${type}`);
    return this.options.schema ? undefined : types.sort().join(", ");
  }

  private addColumns(row: Row): void {
    for (const name of Object.keys(row)) {
      if (this.columns.has(name)) continue;
      if (this.writer) {
        throw new PermanentError(
          `The field "${name}" first appears late, in ${preview(row)}. Give saveAsParquet a schema.`,
        );
      }
      this.columns.set(name, { name, data: new Array(this.rows).fill(null) });
    }
  }

  private stored(row: Row, column: Column): unknown {
    const value = Object.hasOwn(row, column.name) ? row[column.name] : undefined;
    this.held += sizeOf(value);
    if (value === undefined || value === null) return null;
    column.type ??= inferType(value);
    const stored = PARQUET_TYPES[column.type].store(value);
    if (stored === undefined) {
      const help = `Convert it, or ${this.options.schema ? "change the" : "give saveAsParquet a"} schema.`;
      throw new PermanentError(`The ${column.type} column "${column.name}" cannot hold ${preview(value)}. ${help}`);
    }
    if (column.type === "json") this.held += sizeOf(stored);
    return stored;
  }

  private started(): ParquetWriter {
    if (this.writer) return this.writer;
    if (this.columns.size === 0) throw new PermanentError("saveAsParquet needs a field that is not in partitionBy");
    const elements = [...this.columns.values()].map((column) => {
      column.type ??= "string";
      return { name: column.name, repetition_type: "OPTIONAL" as const, ...PARQUET_TYPES[column.type].element };
    });
    this.writer = new ParquetWriter({
      writer: this.bytes,
      schema: [{ name: "root", num_children: elements.length }, ...elements],
      codec: CODECS[this.options.compression ?? "snappy"],
      compressors: { GZIP: (page) => gzipSync(page) },
    });
    return this.writer;
  }

  /** Moves what has been encoded to the file, and lets go of the buffer, since many files may be open. */
  private drain(): void {
    appendFileSync(this.file, new Uint8Array(this.bytes.buffer, 0, this.bytes.index));
    Object.assign(this.bytes, new ByteWriter(), { offset: this.bytes.offset });
  }
}

/** With room for the copies made while a row group is encoded. */
function sizeOf(value: unknown): number {
  return typeof value === "string" || value instanceof Uint8Array ? 100 + value.length * 2 : 40;
}
