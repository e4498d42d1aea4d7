// A scratch file of Parquet with no compression and no statistics, which DuckDB reads almost as it lies.
import { closeSync, openSync, writeFileSync } from "node:fs";
import type { SchemaElement } from "hyparquet-writer";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { writePageHeader } from "hyparquet-writer/src/datapage.js";
import { writeMetadata } from "hyparquet-writer/src/metadata.js";
import type { ColumnPage } from "./column-page.ts";

type RowGroup = Parameters<typeof writeMetadata>[1]["row_groups"][number];

const MAGIC = Buffer.from("PAR1");

const MEANINGS = { BYTE_ARRAY: "UTF8", INT32: "DATE", INT64: undefined, DOUBLE: undefined } as const;

/** Small pages stay in the processor's cache, and large ones keep the footer short. */
const BYTES_PER_PAGE = 512 * 1024;
const MAX_GROUP_BYTES = 8 * 2 ** 20;
const MAX_GROUP_ROWS = 2 ** 17;

/** Its columns are called `c0`, `c1` and so on. */
export class PageFile {
  /** How many rows the pages hold. A scanner counts them here. */
  held = 0;
  rows = 0;
  readonly #groups: RowGroup[] = [];
  #fd: number | undefined;
  #offset = 0;

  constructor(
    readonly path: string,
    readonly pages: readonly ColumnPage[],
  ) {}

  writeIfFull(): void {
    const bytes = this.pages.reduce((sum, { size, nulls }) => sum + size + 4 * nulls.length, 0);
    if (this.held >= MAX_GROUP_ROWS || bytes >= Math.min(MAX_GROUP_BYTES, BYTES_PER_PAGE * this.pages.length)) {
      this.#writeGroup();
    }
  }

  /** Writes no file if there are no rows or no columns. */
  finish(): void {
    this.#writeGroup();
    if (this.#fd === undefined) return;
    const columns = this.pages.map(({ type }, at): SchemaElement => {
      return { name: `c${at}`, type, repetition_type: "OPTIONAL", converted_type: MEANINGS[type] };
    });
    const schema = [{ name: "root", num_children: columns.length }, ...columns];
    const footer = new ByteWriter();
    writeMetadata(footer, {
      version: 1,
      schema,
      num_rows: BigInt(this.rows),
      row_groups: this.#groups,
      metadata_length: 0,
    });
    footer.appendBytes(MAGIC);
    this.#write(footer.getBytes());
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #writeGroup(): void {
    if (this.held > 0 && this.pages.length > 0) {
      if (this.#offset === 0) this.#write(MAGIC);
      const start = this.#offset;
      const columns = this.pages.map((page, at) => this.#writePage(page, `c${at}`));
      this.#groups.push({ columns, num_rows: BigInt(this.held), total_byte_size: BigInt(this.#offset - start) });
    }
    this.rows += this.held;
    this.held = 0;
  }

  #writePage(page: ColumnPage, name: string): RowGroup["columns"][number] {
    const levels = levelsOf(this.held, page.nulls);
    const size = 4 + levels.length + page.size;
    const head = new ByteWriter();
    writePageHeader(head, {
      type: "DATA_PAGE",
      uncompressed_page_size: size,
      compressed_page_size: size,
      data_page_header: {
        num_values: this.held,
        encoding: "PLAIN",
        definition_level_encoding: "RLE",
        repetition_level_encoding: "RLE",
      },
    });
    head.appendUint32(levels.length);
    head.appendBytes(levels);
    const start = BigInt(this.#offset);
    this.#write(head.getBytes());
    this.#write(new Uint8Array(page.view.buffer, 0, page.size));
    page.clear();
    const bytes = BigInt(this.#offset) - start;
    return {
      file_offset: start,
      meta_data: {
        type: page.type,
        encodings: ["PLAIN", "RLE"],
        path_in_schema: [name],
        codec: "UNCOMPRESSED",
        num_values: BigInt(this.held),
        total_uncompressed_size: bytes,
        total_compressed_size: bytes,
        data_page_offset: start,
      },
    };
  }

  #write(bytes: Uint8Array): void {
    this.#fd ??= openSync(this.path, "w");
    writeFileSync(this.#fd, bytes);
    this.#offset += bytes.length;
  }
}

/** Which rows have a value: one run if all have, and otherwise a bit for each. */
function levelsOf(rows: number, nulls: readonly number[]): Uint8Array {
  const bits = new Uint8Array(nulls.length > 0 ? Math.ceil(rows / 8) : 1).fill(nulls.length > 0 ? 0xff : 1);
  for (const row of nulls) bits[row >> 3] = (bits[row >> 3] as number) & ~(1 << (row & 7));
  const levels = new ByteWriter();
  levels.appendVarInt(nulls.length > 0 ? 2 * bits.length + 1 : 2 * rows);
  levels.appendBytes(bits);
  return levels.getBytes();
}
