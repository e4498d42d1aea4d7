import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { BookmarkOptions } from "../bookmarks/options.ts";
import type { ParquetType } from "../columns/column-type.ts";

/** A file, folder or glob, local or `s3://`, or several of them. */
export type InputPath = string | readonly string[];

export interface ReadOptions {
  /** Splits the input into at least this many partitions, as far as its files can be split. */
  readonly minPartitions?: number;
  /** Reads a path that matches no file as empty, instead of failing. */
  readonly allowEmpty?: boolean;
  /** Reads only the files that earlier runs with this bookmark have not processed. */
  readonly bookmark?: string | BookmarkOptions;
  /** The folder below which `column=value/` folders become fields, when the paths lie deeper than that. */
  readonly basePath?: string;
  /** Which values of which partition columns to read. Other folders are not even listed. */
  readonly partitionFilter?: Readonly<Record<string, PartitionChoice>>;
}

/**
 * A folder's value, several values, or a test function. `null` means the folder of missing values, which is never
 * passed to a function.
 */
export type PartitionChoice = string | null | readonly (string | null)[] | ((value: string) => boolean);

export interface FileOptions extends ReadOptions {
  /**
   * What happens on a truncated or corrupt file: the job fails (the default), or the whole file is skipped with a
   * warning.
   */
  readonly onCorruptFile?: "fail" | "skip";
}

export interface BinaryOptions extends FileOptions {
  /**
   * How the files are compressed. By default a name ending in `.gz` or `.zst` decides, except in `binaryFiles`, which
   * decompresses nothing.
   */
  readonly compression?: "none" | "gzip" | "zstd";
}

export interface TextOptions extends BinaryOptions {
  /** Any label that `TextDecoder` knows, such as `"windows-1252"` or `"utf-16le"`. The default is UTF-8. */
  readonly encoding?: string;
}

interface LineOptions {
  /**
   * What happens on a malformed record: the job fails (the default), it is skipped and counted, or it is kept as
   * `Checked`.
   */
  readonly onInvalid?: "fail" | "skip" | "keep";
  /** Adds a field of this name, with the file's path. A record that is not an object moves into the field `value`. */
  readonly pathColumn?: string;
}

export interface TextFileOptions extends TextOptions, LineOptions {}

export interface RecordOptions extends FileOptions, LineOptions {
  /** Validates and types each record: any synchronous Standard Schema, such as zod's or valibot's. */
  readonly schema?: StandardSchemaV1;
}

/** A record of `listFiles`. */
export interface ListedFile {
  readonly path: string;
  /** In bytes. */
  readonly size: number;
  readonly modified: Date;
  /** Changes when the content does. */
  readonly etag: string;
}

export interface JsonlOptions extends TextOptions, RecordOptions {}

export interface CsvOptions extends TextOptions, RecordOptions {
  /**
   * For a file with no header row: its columns' names, or `false` for `_c0`, `_c1` and so on. `true` takes the first row
   * for a header even if it looks like a record.
   */
  readonly header?: boolean | readonly string[];
  /** The only columns to read, matched in any letter case. Every file must have them. */
  readonly columns?: readonly string[];
  /** By default, whichever of comma, semicolon, tab and `|` each file's first row uses. */
  readonly delimiter?: string;
  /** `""` says that no field is quoted, so that a quote is an ordinary character, as in many TSV files. */
  readonly quote?: '"' | "";
  /** What comes before a quote inside quotes: another quote by default, or a backslash, as Spark writes it. */
  readonly escape?: '"' | "\\";
  /** Lines to skip at the top of each file, such as a title. */
  readonly skipRows?: number;
  /** `false` says that no field holds a line break, so that a large file is cut without being scanned first. */
  readonly multiline?: boolean;
  /** `"pad"` fills a row's missing last fields with empty ones. By default such a row is a bad record. */
  readonly shortRows?: "invalid" | "pad";
  /** Markers of a missing value, such as `"NA"`. Each is read as an empty field is, which in SQL is null. */
  readonly nullValues?: readonly string[];
}

/** What Flintwork's own callers may ask of a parser of CSV or JSON. */
export interface ParserOptions extends CsvOptions {
  /** Records get no fields from their file's `column=value/` folders. */
  readonly ownFieldsOnly?: boolean;
}

export interface ParquetOptions extends RecordOptions {
  /** The only columns to read. */
  readonly columns?: readonly string[];
  /** Decimal columns are numbers by default, and a value with more digits than a number holds fails the job. */
  readonly decimals?: "number" | "string";
  /** Dates and timestamps are `Date`s by default. As strings they are ISO 8601, with every digit. */
  readonly timestamps?: "date" | "string";
}

/** A record as `onInvalid: "keep"` gives it. */
export type Checked<T> =
  | { readonly ok: true; readonly value: T }
  | { readonly ok: false; readonly raw: string; readonly file: string; readonly error: string };

/** What a reader with options `O` gives, when its records are otherwise `Row`. */
export type RecordOf<Row, O> = Kept<
  WithPath<O extends { readonly schema: infer S extends StandardSchemaV1 } ? StandardSchemaV1.InferOutput<S> : Row, O>,
  O
>;

type WithPath<T, O> = O extends { readonly pathColumn: infer Name extends string }
  ? Record<Name, string> & (unknown extends T ? Record<string, unknown> : AsRow<T>)
  : T;

type AsRow<T> = T extends readonly unknown[] | Date ? { value: T } : T extends object ? T : { value: T };

type Kept<T, O> = O extends { readonly onInvalid: infer Mode } ? (Mode extends "keep" ? Checked<T> : T) : T;

type ColumnOf<O> = O extends { readonly columns: readonly (infer Name extends string)[] }
  ? Name
  : O extends { readonly header: readonly (infer Name extends string)[] }
    ? Name
    : string;

export type TextRow<O = TextFileOptions> = RecordOf<string, O>;
export type CsvRow<O = CsvOptions> = RecordOf<Record<ColumnOf<O>, string>, O>;
export type JsonlRow<O = JsonlOptions> = RecordOf<unknown, O>;
export type ParquetRow<O = ParquetOptions> = RecordOf<Record<ColumnOf<O>, unknown>, O>;

/** A value of a `partitionBy` column. */
export type PartitionValue = string | number | bigint | boolean | Date | null;

/**
 * `true` replaces an earlier output or, with `partitionBy`, the folders that are written to. `partitions` replaces
 * exactly those, and empties any that get no rows. `"all"` replaces everything, with no check.
 */
export type Overwrite =
  boolean | "all" | { readonly partitions: Readonly<Record<string, PartitionValue | readonly PartitionValue[]>> };

export interface SaveOptions {
  readonly overwrite?: Overwrite;
  /** Adds files to an existing output, or creates it. */
  readonly append?: boolean;
  readonly compression?: "none" | "gzip";
  /** Fields that move out of the records and into Hive's `column=value/` folders. */
  readonly partitionBy?: string | readonly string[];
  /** Shuffles each folder's records into files of about this size, such as `"128m"`. The RDD is computed twice. */
  readonly targetFileSize?: string;
}

export interface CsvSaveOptions extends SaveOptions {
  /** The fields to write, in order. By default those of the first records, which must agree. */
  readonly columns?: readonly string[];
  /** `false` leaves out the header row. */
  readonly header?: boolean;
  /** A comma by default. With a tab, the files end in `.tsv`. */
  readonly delimiter?: string;
  /** Puts `'` before text that a spreadsheet would run as a formula. */
  readonly escapeFormulas?: boolean;
}

export interface ParquetSaveOptions extends Omit<SaveOptions, "compression"> {
  /** The fields to write, and their types. By default a column has the table's type, or the input's, or is inferred. */
  readonly schema?: Readonly<Record<string, ParquetType>>;
  /** The default is snappy. */
  readonly compression?: "none" | "snappy" | "gzip" | "zstd";
}
