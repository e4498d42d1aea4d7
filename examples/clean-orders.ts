// Validates an uploaded CSV of orders, keeps the latest version of each, and joins them to their customers.
// Rows that cannot be used are set aside with the reason, in a file that is safe to open in a spreadsheet.
//   flintwork run examples/clean-orders.ts --arg input=orders.csv --arg customers=customers.csv --arg output=cleaned
import { defineProgram } from "flintwork";
import { z } from "zod";

const args = z.object({ input: z.string(), customers: z.string(), output: z.string() });

const order = z.object({
  id: z.string().trim().min(1),
  customer: z.string().trim().min(1),
  amount: z
    .string()
    .trim()
    .regex(/^\d+(\.\d\d?)?$/, "expected an amount such as 12.50")
    .transform(Number),
  updated: z.iso.date("expected a date such as 2025-01-31"),
});

export default defineProgram({ args }, async (sc, { input, customers, output }) => {
  const rows = sc.csv(input, { columns: Object.keys(order.shape), schema: order, onInvalid: "keep" }).cache();
  const countries = sc
    .csv(customers, { columns: ["id", "country"] })
    .map(({ id, country }) => [id, country])
    .distinct();

  const joined = rows
    .flatMap((row) => (row.ok ? [row.value] : []))
    .keyBy(({ id }) => id)
    .reduceByKey((a, b) => (b.updated > a.updated ? b : a))
    .values()
    .keyBy(({ customer }) => customer)
    .leftOuterJoin(countries)
    .values();

  const accepted = joined.flatMap(([order, country]) => (country === undefined ? [] : [{ ...order, country }]));
  const unmatched = joined.flatMap(([order, country]) =>
    country === undefined ? [{ error: `unknown customer ${order.customer}`, raw: Object.values(order).join() }] : [],
  );
  const rejected = rows.flatMap((row) => (row.ok ? [] : [{ error: row.error, raw: row.raw }])).union(unmatched);

  await Promise.all([
    accepted.saveAsCsv(`${output}/accepted`, { overwrite: true }),
    rejected.saveAsCsv(`${output}/rejected`, { overwrite: true, columns: ["error", "raw"], escapeFormulas: true }),
  ]);
  return { accepted: await accepted.count(), rejected: await rejected.count() };
});
