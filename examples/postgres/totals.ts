// Reads the table orders in parallel slices of one snapshot, and upserts each customer's total into customer_totals.
// Start it with start.ts, which holds the snapshot open.
import { defineProgram } from "flintwork";
import { z } from "zod";
import { connect, connectAt } from "./connect.ts";

type Total = [customer: string, cents: bigint];

const SLICES = 8;
const ROWS_PER_FETCH = 5000;
const ROWS_PER_UPSERT = 500;

// It sets a total and never adds to one, so a task may repeat it. An older run cannot undo a newer one.
const UPSERT = `
  insert into customer_totals (customer, cents, as_of) select *, $3::timestamptz from unnest($1::text[], $2::bigint[])
  on conflict (customer) do update set cents = excluded.cents, as_of = excluded.as_of
  where customer_totals.as_of <= excluded.as_of`;

const args = z.object({ snapshot: z.string(), asOf: z.string() });

export default defineProgram({ args }, async (sc, { snapshot, asOf }) => {
  const { first, last } = await sc.once("ids", () => idRange(snapshot));
  const width = (last - first) / BigInt(SLICES) + 1n;
  const totals = sc
    .range(0, SLICES, 1, SLICES)
    .mapPartitionsWithIndex((slice) => readSlice(snapshot, first + BigInt(slice) * width, width))
    .reduceByKey((a, b) => a + b);
  // The upserts come after the shuffle, so none is made until every slice has been read.
  await totals.foreachPartition((partition) => upsert(partition, asOf));
  return { customers: await totals.count() };
});

async function idRange(snapshot: string): Promise<{ first: bigint; last: bigint }> {
  const client = await connectAt(snapshot);
  try {
    const { rows } = await client.query("select min(id) as first, max(id) as last from orders");
    return { first: BigInt(rows[0].first ?? 0), last: BigInt(rows[0].last ?? 0) };
  } finally {
    await client.end();
  }
}

/** Reads through a cursor, so a slice need not fit in memory. */
async function* readSlice(snapshot: string, from: bigint, width: bigint): AsyncGenerator<Total> {
  const client = await connectAt(snapshot);
  try {
    await client.query(
      `declare slice cursor for select customer, cents from orders where id >= ${from} and id < ${from + width}`,
    );
    for (;;) {
      const { rows } = await client.query<{ customer: string; cents: string }>(`fetch ${ROWS_PER_FETCH} from slice`);
      if (rows.length === 0) return;
      for (const { customer, cents } of rows) yield [customer, BigInt(cents)];
    }
  } finally {
    await client.end();
  }
}

async function upsert(totals: Iterable<Total>, asOf: string): Promise<void> {
  const client = await connect();
  const batch: Total[] = [];
  async function flush(): Promise<void> {
    const rows = batch.splice(0);
    await client.query(UPSERT, [rows.map(([customer]) => customer), rows.map(([, cents]) => cents), asOf]);
  }
  try {
    for (const total of totals) if (batch.push(total) === ROWS_PER_UPSERT) await flush();
    if (batch.length > 0) await flush();
  } finally {
    await client.end();
  }
}
