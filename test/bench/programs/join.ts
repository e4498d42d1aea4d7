import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  const orders = sc.textFile(`${args.input}/orders`, { minPartitions: 8 }).map((line) => {
    const [, customer, cents] = line.split(",");
    return [Number(customer), Number(cents)];
  });
  const customers = sc.textFile(`${args.input}/customers`, { minPartitions: 8 }).map((line) => {
    const [customer, , country = ""] = line.split(",");
    return [Number(customer), country];
  });
  const totals = await orders
    .join(customers, 8)
    .map(([, [cents, country]]) => [country, cents])
    .reduceByKey((a, b) => a + b, 8)
    .collect();
  return totals.sort((a, b) => (a[0] < b[0] ? -1 : 1));
});
