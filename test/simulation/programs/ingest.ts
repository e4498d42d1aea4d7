import { defineProgram } from "flintwork";
import { z } from "zod";

const args = z.object({ inbox: z.string(), table: z.string(), maxFiles: z.coerce.number().optional() });

/** An ingest like that of docs/ingest.md. */
export default defineProgram({ args }, (sc, { inbox, table, maxFiles }) =>
  sc.jsonl(inbox, { bookmark: { name: "orders", maxFiles } }).saveAsJsonl(table, { append: true, partitionBy: "day" }),
);
