import { appendFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { ByteWriter, ParquetWriter, type SchemaElement } from "hyparquet-writer";
import { PermanentError } from "../../../core/errors.ts";
import type { Columns } from "../../columns/column-type.ts";
import type { Row } from "../../columns/rows.ts";
import type { SaveSchema } from "../../columns/save-schema.ts";
import { elementsOf, Misfit } from "../../columns/store-values.ts";
import type { ParquetSaveOptions } from "../options.ts";

export type Codec = Pick<ConstructorParameters<typeof ParquetWriter>[0], "codec" | "compressors">;

/** Zstandard's own default. */
const ZSTD_LEVEL = 3;

export async function loadCodec(compression: ParquetSaveOptions["compression"] = "snappy"): Promise<Codec> {
  if (compression === "gzip") return { codec: "GZIP", compressors: { GZIP: (page) => gzipSync(page) } };
  if (compression !== "zstd") return { codec: compression === "none" ? "UNCOMPRESSED" : "SNAPPY" };
  // Node 20 has no Zstandard.
  const zstd = await (await import("@hpcc-js/wasm-zstd")).Zstd.load();
  return { codec: "ZSTD", compressors: { ZSTD: (page) => zstd.compress(page, ZSTD_LEVEL) } };
}

/** One local Parquet file with settled columns, written a row group at a time. */
export class FileEncoder {
  private readonly bytes = new ByteWriter();
  private readonly writer: ParquetWriter;
  private readonly json: SchemaElement[];

  constructor(
    readonly file: string,
    readonly columns: Columns,
    private readonly schema: SaveSchema,
    codec: Codec,
  ) {
    if (columns.size === 0) throw new PermanentError("saveAsParquet needs a field that is not in partitionBy");
    const elements = [...columns].flatMap(([name, type]) => elementsOf(name, type));
    // JSON is written as text and labelled last, because the library's own encoding of it rounds bigints.
    this.json = elements.filter((element) => element.converted_type === "JSON");
    for (const element of this.json) element.converted_type = "UTF8";
    const root = { name: "root", num_children: columns.size };
    this.writer = new ParquetWriter({ ...codec, writer: this.bytes, schema: [root, ...elements] });
  }

  writeGroup(rows: readonly Row[]): void {
    const columnData = [...this.schema.storesOf(this.columns)].map(([name, store]) => {
      try {
        return { name, data: rows.map((row) => store(Object.hasOwn(row, name) ? row[name] : null)) };
      } catch (error) {
        throw error instanceof Misfit ? this.schema.refusal(name, error) : error;
      }
    });
    this.writer.write({ columnData, rowGroupSize: rows.length });
    this.drain();
  }

  finish(): void {
    for (const element of this.json) element.converted_type = "JSON";
    this.writer.finish();
    this.drain();
  }

  /** Moves what has been encoded to the file, and lets go of the buffer, since many files may be open. */
  private drain(): void {
    appendFileSync(this.file, new Uint8Array(this.bytes.buffer, 0, this.bytes.index));
    Object.assign(this.bytes, new ByteWriter(), { offset: this.bytes.offset });
  }
}
