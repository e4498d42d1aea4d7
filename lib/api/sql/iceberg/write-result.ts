/** What a write has done. */
export interface WriteResult {
  readonly inserted: number;
  readonly updated: number;
  readonly deleted: number;
  /** The data files that it wrote. */
  readonly files: number;
}
