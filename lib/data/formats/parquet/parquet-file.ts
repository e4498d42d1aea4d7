import { type AsyncBuffer, type FileMetaData, parquetMetadataAsync } from "hyparquet";
import { CorruptFileError, messageOf } from "../../../core/errors.ts";
import type { BlobInfo } from "../../../core/ports.ts";
import { early, type ReadScope, readRange } from "../file-bytes.ts";

const NOT_PARQUET = "If the folder holds other files too, use a glob such as *.parquet.";

/** An input as the library reads it. Its footer is fetched at once. */
export class ParquetFile implements AsyncBuffer {
  readonly byteLength: number;
  readonly metadata: Promise<FileMetaData>;
  private readonly readErrors = new Set<unknown>();

  constructor(
    private readonly file: BlobInfo,
    private readonly scope: ReadScope,
  ) {
    this.byteLength = file.size;
    this.metadata = early(this.decode("its footer", () => parquetMetadataAsync(this, { initialFetchSize: 64 * 1024 })));
  }

  readonly slice = async (start: number, end = this.byteLength): Promise<ArrayBuffer> => {
    if (!(start >= 0 && start <= end && end <= this.byteLength)) throw new Error("it points outside the file");
    try {
      return new Uint8Array(await readRange(this.file, start, end, this.scope)).buffer;
    } catch (error) {
      this.readErrors.add(error);
      throw error;
    }
  };

  /** Tells a failed read, which a retry may fix, from corrupt bytes, which it will not. */
  async decode<T>(what: string, action: () => Promise<T>, help = NOT_PARQUET): Promise<T> {
    try {
      return await action();
    } catch (error) {
      if (this.readErrors.has(error)) throw error;
      throw new CorruptFileError(`${this.file.key}: ${what} cannot be read as Parquet (${messageOf(error)}). ${help}`);
    }
  }
}
