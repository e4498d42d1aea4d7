import { appendFileSync, chmodSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { DurableTable } from "../../../lib/backends/local/durable-table.ts";
import { LocalCatalog } from "../../../lib/backends/local/local-catalog.ts";
import { RunFolder, runPaths } from "../../../lib/backends/local/run-folder.ts";
import { TableFollower } from "../../../lib/backends/local/table-follower.ts";
import type { Table } from "../../../lib/core/ports.ts";
import { NewerFormatError } from "../../../lib/core/protocol/messages.ts";
import { bytes, text } from "../contracts.ts";
import { temporaryFolder } from "../temporary-folder.ts";

afterEach(() => void vi.unstubAllEnvs());

const item = (sk: string, body = sk) => ({ pk: "p", sk, body: bytes(body) });
const contents = async (table?: Table) => (await table?.query("p"))?.map(({ body }) => text(body));
const ignore = () => {};

async function openRun(home: string, id: string, onMessage: (body: string) => void = ignore) {
  const folder = await RunFolder.open(home, id, onMessage);
  await folder.table.put(item("a"));
  return folder;
}

test("A log cut off at any byte gives the writes that were whole, and can be written on", async () => {
  const path = join(temporaryFolder(), "table.log");
  const table = new DurableTable(path);
  const states = [{ size: 0, bodies: await contents(table) }];
  const writes = [() => table.put(item("a")), () => table.put(item("b", "")), () => table.delete([item("a")])];
  for (const write of writes) {
    await write();
    states.push({ size: statSync(path).size, bodies: await contents(table) });
  }
  const log = readFileSync(path);
  table.close();
  for (let size = 0; size <= log.length; size++) {
    writeFileSync(path, log.subarray(0, size));
    const reopened = new DurableTable(path);
    await reopened.put(item("z"));
    const survivors = states.findLast((state) => state.size <= size)?.bodies ?? [];
    expect(await contents(new TableFollower(path))).toEqual([...survivors, "z"]);
    reopened.close();
  }
});

test("A log that ends in zeros is read up to them, and one in a newer format is refused", async () => {
  const path = join(temporaryFolder(), "table.log");
  const table = new DurableTable(path);
  await table.put(item("a"));
  table.close();
  appendFileSync(path, Buffer.alloc(4096));
  expect(await contents(new TableFollower(path))).toEqual(["a"]);
  writeFileSync(path, readFileSync(path, "latin1").replace(/"v":\d/, '"v":9'), "latin1");
  expect(() => new DurableTable(path)).toThrow(NewerFormatError);
});

test("An onlooker follows a run through writes, deletes, its closing and its resumption", async () => {
  const home = temporaryFolder();
  const first = await openRun(home, "r");
  const table = (await new LocalCatalog(home).platformOf("r"))?.table;
  expect([first.resumed, await contents(table)]).toEqual([false, ["a"]]);
  await first.table.put(item("b"));
  expect(await contents(table)).toEqual(["a", "b"]);
  await first.table.delete([item("a")]);
  await first.close();
  const second = await RunFolder.open(home, "r", ignore);
  await second.table.put(item("c"));
  expect([second.resumed, await contents(table)]).toEqual([true, ["b", "c"]]);
  await expect(table?.put(item("d"))).rejects.toThrow("Only the run's own process");
  await second.close();
});

test("Of several who open one run at once, one gets it and the rest are told who", async () => {
  const home = temporaryFolder();
  const attempts = await Promise.allSettled([1, 2, 3, 4].map(() => RunFolder.open(home, "r", ignore)));
  const owners = attempts.flatMap((attempt) => (attempt.status === "fulfilled" ? [attempt.value] : []));
  expect(owners).toHaveLength(1);
  await expect(RunFolder.open(home, "r", ignore)).rejects.toThrow(`already running, in process ${process.pid}`);
  await owners[0]?.close();
});

test("An onlooker's message reaches a living owner, and says how to resume once the owner is gone", async () => {
  const [home, received] = [temporaryFolder(), [] as string[]];
  const [folder, catalog] = [await openRun(home, "r", (body) => received.push(body)), new LocalCatalog(home)];
  const queue = (await catalog.platformOf("r"))?.driverQueue;
  expect(await catalog.isOrphaned("r")).toBe(false);
  await queue?.send("cancel");
  await expect.poll(() => received).toEqual(["cancel"]);
  await folder.close();
  expect(await catalog.isOrphaned("r")).toBe(true);
  await expect(queue?.send("cancel")).rejects.toThrow('"flintwork status r" says how to resume it');
});

test("A run that was never submitted leaves no folder, and an id cannot be a path", async () => {
  const home = temporaryFolder();
  await (await RunFolder.open(home, "r", ignore)).close();
  expect(readdirSync(join(home, "runs"))).toEqual([]);
  expect(await new LocalCatalog(home).platformOf("r")).toBeUndefined();
  await expect(RunFolder.open(home, "../r", ignore)).rejects.toThrow("cannot be a run id");
  await expect(new LocalCatalog(home).platformOf("../r")).rejects.toThrow("cannot be a run id");
});

test("Old runs are pruned when another starts, unless they are live", async () => {
  const home = temporaryFolder();
  for (const id of ["old", "recent"]) await (await openRun(home, id)).close();
  const live = await openRun(home, "live");
  onTestFinished(() => live.close());
  for (const [id, days] of Object.entries({ old: 15, recent: 13, live: 15 })) {
    const then = new Date(Date.now() - days * 86_400_000);
    utimesSync(runPaths(home, id).table, then, then);
  }
  const survivors = async () => {
    await (await RunFolder.open(home, "next", ignore)).close();
    return readdirSync(join(home, "runs")).sort();
  };
  expect(await survivors()).toEqual(["live", "recent"]);
  vi.stubEnv("FLINTWORK_RETENTION_DAYS", "soon");
  await expect(survivors()).rejects.toThrow("FLINTWORK_RETENTION_DAYS must be a number");
  vi.stubEnv("FLINTWORK_RETENTION_DAYS", "2");
  expect(await survivors()).toEqual(["live"]);
});

test("A home is its owner's alone, new or old, and in a shared folder only Flintwork's own parts are closed", async () => {
  const [fresh, old, shared] = [join(temporaryFolder(), "home"), temporaryFolder(), temporaryFolder()];
  writeFileSync(join(shared, "notes.txt"), "");
  for (const home of [old, shared]) chmodSync(home, 0o755);
  for (const home of [fresh, old, shared]) await (await openRun(home, "a")).close();
  const paths = [fresh, old, join(shared, "runs"), join(shared, "bookmarks"), shared];
  expect(paths.map((path) => (statSync(path).mode & 0o777).toString(8))).toEqual(["700", "700", "700", "700", "755"]);
});
