import { defineProgram } from "flintwork";

/** An ingest whose runs differ, as each returns the upload that started it. */
export default defineProgram(async (sc, { inbox = "", table = "", input }) => {
  await sc.jsonl(inbox, { bookmark: "orders" }).saveAsJsonl(table, { append: true, partitionBy: "day" });
  return input;
});
