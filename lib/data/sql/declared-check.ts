// With `onInvalid: "skip"`, a record that does not fit `schema` is skipped. So it must not affect the guessed types of
// other columns, or fail the query for not fitting them.
import type { DuckDb } from "./duckdb.ts";
import { encodeRow, fromText, type RowOrigin, type TextColumn, textTypeOf } from "./rows-file.ts";
import { quoteText } from "./sql-text.ts";
import { Unfit } from "./value-encoder.ts";

/** A query for each record would be slow, and one for all could fill the memory. */
export const RECORDS_PER_CHECK = 2000;

/** The indexes of the records that are kept. `origin` gives the values of the `declared` columns, and of no others. */
export async function keptBySchema(
  db: DuckDb,
  records: readonly unknown[],
  declared: readonly TextColumn[],
  origin: RowOrigin<unknown>,
): Promise<number[]> {
  const rows = records.flatMap((record, index) => {
    try {
      return `{"place":${index}${encodeRow(record, origin)}}`;
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      return error.isOfGuess ? `{"place":${index}}` : [];
    }
  });
  const fields = ["place INTEGER", ...declared.map(({ type }, at) => `"${at}" ${textTypeOf(type)}`)];
  const list = `from_json(${quoteText(`[${rows}]`)}, ${quoteText(JSON.stringify(`STRUCT(${fields})[]`))})`;
  const { isFit } = fromText(declared, (at) => `"${at}"`, "''");
  const kept = await db.rows<[number]>(
    `SELECT place FROM (SELECT unnest(${list}, max_depth := 2)) WHERE ${isFit || "true"} ORDER BY place`,
  );
  return kept.flat();
}
