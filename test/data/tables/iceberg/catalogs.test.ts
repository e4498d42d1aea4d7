// Glue, S3 Tables and a real REST catalog are under the same contract in `npm run test:iceberg`.
import { once } from "node:events";
import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { type Emulators, startEmulators } from "../../../../lib/backends/local-cluster/emulators.ts";
import { catalogContract } from "./catalog-contract.ts";
import { Lake } from "./lake.ts";

describe("on S3", () => {
  let emulators: Emulators;
  beforeAll(async () => {
    emulators = await startEmulators();
    await emulators.createBucket("lake");
    vi.stubEnv("AWS_ENDPOINT_URL", emulators.connection.endpoint);
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await emulators.close();
  });
  catalogContract("A folder", (table) => [`s3://lake/${table}`]);
});

test("a folder's latest version is found past a hint that is old, damaged or missing, and when it is packed", async () => {
  const lake = new Lake();
  for (const id of [1, 2, 3]) await lake.append("t", `select ${id} as id`);
  const path = (name) => lake.path(`t/metadata/${name}`);
  writeFileSync(path("v3.gz.metadata.json"), gzipSync(readFileSync(path("v3.metadata.json"))));
  rmSync(path("v3.metadata.json"));
  for (const hint of ["1\n", "", "99", undefined]) {
    if (hint === undefined) rmSync(path("version-hint.text"));
    else writeFileSync(path("version-hint.text"), hint);
    expect((await lake.metadata("t")).snapshots).toHaveLength(3);
  }
  for (const name of readdirSync(path("")).filter((each) => each.startsWith("v")))
    renameSync(path(name), path(`0000${name[1]}-a${name.slice(2)}`));
  await expect(lake.ids("t")).rejects.toThrow(
    /is a table that a catalog manages. Only the catalog knows its current version/,
  );
  await expect(lake.append("t", "select 4 as id")).rejects.toThrow(/is a table that a catalog manages/);
  expect(await lake.ids("t/metadata/00002-a.metadata.json")).toEqual([1, 2]);
});

test("a REST catalog gets its token, which is neither stored nor shown", async () => {
  const lake = new Lake();
  await lake.append("t", "select 1 as id");
  const seen = [];
  const server = createServer(({ url, headers }, reply) => {
    seen.push(url);
    if (headers.authorization !== "Bearer s3cret") reply.writeHead(401).end(`Unknown: ${headers.authorization}`);
    else if (url.startsWith("/api/v1/config")) reply.end('{"overrides":{"prefix":"w/1"}}');
    else reply.end(`{"metadata":${readFileSync(lake.path("t/metadata/v1.metadata.json"))}}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const uri = `http://127.0.0.1:${server.address().port}/api/`;
  const read = (token) => lake.ids("a.b.t", { catalog: { uri, warehouse: "w 1", token } });
  expect(await read(async () => "s3cret")).toEqual([1]);
  expect([...new Set(seen)]).toEqual(["/api/v1/config?warehouse=w%201", "/api/v1/w/1/namespaces/a%1Fb/tables/t"]);
  await expect(read(() => "wr0ng")).rejects.toThrow(/status 401\): Unknown: Bearer … Check its token/);
  await expect(read("s3cret")).rejects.toThrow(
    /^The catalog's token must be a function that gives it, so that it is never stored.$/,
  );
  const stored = readdirSync(lake.home, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  expect(
    stored.filter(({ parentPath, name }) => /s3cret|wr0ng/.test(readFileSync(join(parentPath, name), "latin1"))),
  ).toEqual([]);
});

test.each([
  ["glue://shop", {}, /not of the form glue:\/\/DATABASE\/TABLE/],
  ["s3tables://bucket/table", {}, /not of the form s3tables:/],
  ["orders", { catalog: { uri: "http://127.0.0.1:9" } }, /not of the form NAMESPACE.TABLE/],
  ["t", { location: "s3://a/b" }, /location is for a table in Glue/],
  ["t", { version: 12 }, /version must be text or a bigint/],
  ["t", { version: "a", asOf: new Date() }, /only one of version, asOf and bookmark/],
])("the address %s with %o is refused", async (address, options, message) => {
  await expect(new Lake().ids(address, options)).rejects.toThrow(message);
});
