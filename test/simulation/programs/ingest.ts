import { defineProgram } from "flintwork";
import { z } from "zod";

const args = z.object({ inbox: z.string(), table: z.string(), maxFiles: z.coerce.number().optional() });

/** The ingest of docs/pipelines.md. */
export default defineProgram({ args }, (sc, { inbox, table, maxFiles }) =>
  sc.jsonl(inbox, { bookmark: { name: "orders", maxFiles } }).saveAsJsonl(table, { append: true, partitionBy: "day" }),
);
