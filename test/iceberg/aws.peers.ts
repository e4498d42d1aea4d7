// Glue and S3 Tables, as MiniStack serves them.
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { createBucket } from "../../lib/backends/aws/create-resources.ts";
import { catalogClient } from "../../lib/backends/catalog-client.ts";
import { type Emulator, startMiniStack } from "../../localstack/ministack.ts";
import { catalogContract } from "../data/tables/iceberg/catalog-contract.ts";
import { Lake } from "../data/tables/iceberg/lake.ts";

let emulator: Emulator;

async function ask(service, method, url, request, headers = {}) {
  const { status, body } = await catalogClient().send({ service, method, url, headers, body: JSON.stringify(request) });
  expect(status, body).toBe(200);
  return JSON.parse(body);
}

const glue = (action, request) =>
  ask("glue", "POST", "/", request, {
    "x-amz-target": `AWSGlue.${action}`,
    "content-type": "application/x-amz-json-1.1",
  });

beforeAll(async () => {
  emulator = await startMiniStack();
  vi.stubEnv("AWS_ENDPOINT_URL", emulator.endpoint);
  await createBucket({ endpoint: emulator.endpoint }, "lake");
  await glue("CreateDatabase", { DatabaseInput: { Name: "shop", LocationUri: "s3://lake/shop/" } });
  await glue("CreateDatabase", { DatabaseInput: { Name: "nowhere" } });
  const { arn } = await ask("s3tables", "PUT", "/buckets", { name: "tables" });
  await ask("s3tables", "PUT", `/namespaces/${encodeURIComponent(arn)}`, { namespace: ["shop"] });
});
afterAll(() => emulator.stop());

catalogContract("Glue", (table) => [`glue://shop/${table}`]);
catalogContract("S3 Tables", (table) => [`s3tables://tables/shop/${table}`]);

test("Glue's columns are kept in step, and what else its table says is left as it was", async () => {
  const lake = new Lake();
  const table = async () => (await glue("GetTable", { DatabaseName: "shop", Name: "orders" })).Table;
  await lake.append("glue://Shop/Orders", "select 1 as id, now() as placed");
  const { Name, Parameters, StorageDescriptor } = await table();
  const TableInput = { Name, StorageDescriptor, Description: "Ours", Parameters: { ...Parameters, team: "sales" } };
  await glue("UpdateTable", { DatabaseName: "shop", TableInput });
  await lake.append("glue://shop/orders", "select 2::bigint as id, [{price: 1.5, tags: map {'a': uuid()}}] as lines");
  const after = await table();
  expect(after.StorageDescriptor.Columns.map(({ Name, Type }) => `${Name} ${Type}`)).toEqual([
    "id bigint",
    "placed timestamp",
    "lines array<struct<price:decimal(2,1),tags:map<string,string>>>",
  ]);
  expect(after).toMatchObject({
    Description: "Ours",
    StorageDescriptor: { Location: "s3://lake/shop/orders" },
    Parameters: { team: "sales", table_type: "ICEBERG", previous_metadata_location: Parameters.metadata_location },
  });
});

test("a table that cannot be made or used says why", async () => {
  const lake = new Lake();
  await glue("CreateTable", { DatabaseName: "shop", TableInput: { Name: "hive" } });
  for (const [address, message] of [
    ["glue://missing/t", /Glue has no database missing/],
    ["glue://nowhere/t", /has no location. Say where the table goes/],
    ["glue://shop/hive", /is not an Iceberg table/],
  ])
    await expect(lake.append(address, "select 1 as id")).rejects.toThrow(message);
  await lake.append("glue://nowhere/t", "select 1 as id", { location: "s3://lake/elsewhere" });
  expect(await lake.ids("glue://nowhere/t")).toEqual([1]);
});
