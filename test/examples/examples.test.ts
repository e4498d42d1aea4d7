import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { runProgram } from "flintwork/testing";
import { expect, onTestFinished, test } from "vitest";
import { csvSource, jsonlSource, parquetSource } from "../../lib/data/tables/index.ts";
import { Workspace } from "../data/formats/workspace.ts";
import { CLUSTER, LOCAL, project, ROOT } from "../e2e/harness.ts";

const DIRECT = "flintwork/testing";
const EVERYWHERE = [DIRECT, LOCAL, CLUSTER];

/** Runs an example in this thread, or with the built command on a master. */
async function runExample(where: string, name: string, args: Record<string, string>, here = project()) {
  const file = join(ROOT, "examples", `${name}.ts`);
  if (where === DIRECT) return runProgram((await import(file)).default, { args, home: here.path("home") });
  const options = Object.entries(args).map(([key, value]) => `--arg=${key}=${value}`);
  return here.json("run", file, "--master", where, ...options);
}

const sortedBy = <T>(rows: T[], key: keyof T) => rows.toSorted((a, b) => String(a[key]).localeCompare(String(b[key])));

test.each(EVERYWHERE)("%s: access logs are rolled up by day in UTC, and a late log adds to its day", async (where) => {
  const hit = (time: string, path: string, status: number, bytes: string) =>
    `192.0.2.1 - - [${time}] "GET ${path} HTTP/1.1" ${status} ${bytes} "-" "curl"\n`;
  const space = new Workspace({
    "logs/1.gz": gzipSync(`${hit("31/Jan/2025:10:00:00 +0000", "/a?x=1", 200, "10")}garbage\n`),
    "logs/2.gz": gzipSync(
      hit("31/Jan/2025:11:00:00 +0000", "/a", 503, "-") + hit("31/Jan/2025:23:00:00 -0500", "/b", 200, "7"),
    ),
    late: hit("01/Feb/2025:01:00:00 +0000", "/c", 200, "1"),
  });
  const here = project();
  const run = (input: string) =>
    runExample(where, "access-logs", { input: space.path(input), output: space.path("out") }, here);
  const january = { date: "2025-01-31", path: "/a", hits: 2n, errors: 1n, bytes: 10n };

  expect(await run("logs/*.gz")).toEqual({ requests: 3, unreadable: 1 });
  expect(await space.read(parquetSource("out"))).toEqual([
    january,
    { date: "2025-02-01", path: "/b", hits: 1n, errors: 0n, bytes: 7n },
  ]);
  await run("late");
  expect(sortedBy(await space.read(parquetSource("out")), "path")).toEqual([
    january,
    { date: "2025-02-01", path: "/b", hits: 1n, errors: 0n, bytes: 7n },
    { date: "2025-02-01", path: "/c", hits: 1n, errors: 0n, bytes: 1n },
  ]);
});

test.each(EVERYWHERE)(
  "%s: uploaded orders are validated, deduplicated and joined, and the rest set aside",
  async (where) => {
    const space = new Workspace({
      "orders.csv": [
        "ID;Customer;Amount;Updated",
        "1;ann;12.50;2025-01-02",
        "1;ann;10;2025-01-01",
        "2;bob;3;2025-01-01",
        "3;eve;4;2025-01-01",
        "=4;ann;1,5;2025-01-01",
        "5;ann",
      ].join("\r\n"),
      "customers.csv": "id,country\nann,NZ\nbob,PE\n",
    });
    const args = { input: space.path("orders.csv"), customers: space.path("customers.csv"), output: space.path("out") };

    expect(await runExample(where, "clean-orders", args)).toEqual({ accepted: 2, rejected: 3 });
    expect(sortedBy(await space.read(csvSource("out/accepted")), "id")).toEqual([
      { id: "1", customer: "ann", amount: "12.5", updated: "2025-01-02", country: "NZ" },
      { id: "2", customer: "bob", amount: "3", updated: "2025-01-01", country: "PE" },
    ]);
    expect(await space.read(csvSource("out/rejected"))).toEqual([
      { error: "line 6: amount: expected an amount such as 12.50", raw: "'=4;ann;1,5;2025-01-01" },
      { error: "line 7: 2 fields instead of 4", raw: "5;ann" },
      { error: "unknown customer eve", raw: "3,eve,4,2025-01-01" },
    ]);
  },
);

test.each([DIRECT, LOCAL])("%s: PageRank converges to the solution of its equations", async (where) => {
  const space = new Workspace({ links: "# from to\na b\na c\na c\nb c\n" });
  const { converged, ranks } = await runExample(where, "page-rank", { input: space.path("links"), tolerance: "1e-7" });

  // Each page gets the same share, and 0.85 of what links to it.
  const [a, b, c] = [1, 1 + 0.85 / 2, 1 + 0.85 / 2 + 0.85 * (1 + 0.85 / 2)];
  expect(converged).toBe(true);
  expect(ranks).toEqual(
    Object.entries({ c, b, a }).map(([page, rank]) => [page, expect.closeTo(rank / (a + b + c), 5)]),
  );
});

test("k-means moves its centres until they are the means of their clusters", async () => {
  const xs = [0, 1, 2, 3, 9, 11, 12, 13, 20];
  const space = new Workspace({ points: `name,y,x\n${xs.map((x) => `p,${2 * x},${x}\n`).join("")}` });
  expect(await runExample(DIRECT, "k-means", { input: space.path("points"), k: "2" })).toEqual({
    iterations: 3,
    converged: true,
    centres: [
      [1.5, 3],
      [13, 26],
    ],
    sizes: [4, 5],
  });
});

test.each([DIRECT, LOCAL])(
  "%s: enrichment asks once for each address, retries a refusal, and keeps to its rate",
  async (where) => {
    const asked: string[] = [];
    const server = createServer(({ url = "" }, response) => {
      const status = url === "/ip0" ? 404 : url === "/ip1" && !asked.includes(url) ? 429 : 200;
      asked.push(url);
      response.writeHead(status, { connection: "close" }).end(JSON.stringify({ city: url.slice(1) }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const events = Array.from({ length: 40 }, (_, index) => ({ id: 100 + index, ip: `ip${index % 20}` }));
    const space = new Workspace({ events: events.map((event) => JSON.stringify(event)).join("\n") });
    const service = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const args = { input: space.path("events"), output: space.path("out"), service, ratePerSecond: "20" };

    const start = performance.now();
    expect(await runExample(where, "enrich", args)).toEqual({ lookups: 20 });
    expect(performance.now() - start).toBeGreaterThan(800);
    expect(asked).toHaveLength(21);
    expect(sortedBy(await space.read(jsonlSource("out")), "id")).toEqual(
      events.map((event) => ({ ...event, place: event.ip === "ip0" ? null : { city: event.ip } })),
    );
  },
);
