// One suite for each port. Every implementation, the simulator's included, is run through them.
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import type { Blobs, Clock, Launcher, Monitor, Queue, Table } from "../../lib/core/ports.ts";
import { temporaryFolder } from "./temporary-folder.ts";

/** Called for each test, and gives an empty one. */
type Make<T> = () => T | Promise<T>;

export const bytes = (text: string): Uint8Array => new TextEncoder().encode(text);
export const text = (value: Uint8Array | undefined): string | undefined => value && new TextDecoder().decode(value);

const AN_HOUR = 3_600_000;

export function tableContract(name: string, make: Make<Table>): void {
  const item = (sk: string, body = sk, pk = "p") => ({ pk, sk, body: bytes(body) });
  const keysOf = async (table: Table, query = {}) => (await table.query("p", query)).map(({ sk }) => sk);

  describe(`${name} as a table`, () => {
    test("An item comes back as it was put, and a missing one as undefined", async () => {
      const table = await make();
      const full = { pk: "run#é 😀", sk: "a b", version: 7, writer: "w", expiresAt: 4_000_000_000_000 };
      const body = Uint8Array.from({ length: 256 }, (_, byte) => byte);
      await table.put({ ...full, body });
      await table.put(item("empty", ""));
      const found = await table.get({ pk: full.pk, sk: full.sk });
      expect({ ...found, body: [...(found?.body ?? [])] }).toEqual({ ...full, body: [...body] });
      expect(text((await table.get(item("empty")))?.body)).toBe("");
      expect(await table.get({ pk: full.pk, sk: "a" })).toBeUndefined();
    });

    test("A put replaces the whole item", async () => {
      const table = await make();
      await table.put({ ...item("a", "old"), version: 1, writer: "w" });
      await table.put(item("a", "new"));
      const found = await table.query("p");
      expect(found.map(({ body, version }) => [text(body), version])).toEqual([["new", undefined]]);
    });

    test("Changing a buffer after a put, or after a get, changes nothing stored", async () => {
      const table = await make();
      const written = item("a", "kept");
      await table.put(written);
      written.body.fill(0);
      (await table.get(written))?.body.fill(0);
      expect(text((await table.get(written))?.body)).toBe("kept");
    });

    test("A query gives one partition in byte order, from a key and up to a limit", async () => {
      const table = await make();
      const ordered = ["10", "9", "B", "a", "a#1", "é", "\uff5e", "😀"];
      for (const sk of [...ordered].reverse()) await table.put(item(sk));
      await table.put(item("a", "elsewhere", "p2"));
      expect(await keysOf(table)).toEqual(ordered);
      expect(await keysOf(table, { from: "B", limit: 3 })).toEqual(["B", "a", "a#1"]);
      expect(await keysOf(table, { from: "C", limit: 1 })).toEqual(["a"]);
      expect(await keysOf(table, { limit: 0 })).toEqual([]);
      expect(await table.query("none")).toEqual([]);
    });

    test("A query reads on past a megabyte", async () => {
      const table = await make();
      for (const sk of "abcdef") await table.put({ pk: "p", sk, body: new Uint8Array(390_000) });
      expect(await keysOf(table)).toEqual([..."abcdef"]);
      expect(await keysOf(table, { limit: 5 })).toEqual([..."abcde"]);
    });

    test("An item over 400 KB is refused", async () => {
      const table = await make();
      const large = { pk: "p", sk: "a", body: new Uint8Array(401 * 1024), version: 1, writer: "w" };
      await expect(table.put(large)).rejects.toThrow();
      await expect(table.putIfNewer(large)).rejects.toThrow();
      expect(await keysOf(table)).toEqual([]);
    });

    test("putIfNewer takes a higher version, or the same one from the same writer", async () => {
      const table = await make();
      const write = (version: number, writer: string) =>
        table.putIfNewer({ ...item("a", `${version} ${writer}`), version, writer });
      expect([await write(0, "x"), await write(9, "x"), await write(9, "x")]).toEqual([true, true, true]);
      expect([await write(9, "y"), await write(8, "x")]).toEqual([false, false]);
      expect(text((await table.get(item("a")))?.body)).toBe("9 x");
      expect(await write(10, "y")).toBe(true);
    });

    test("Of writers who race for one version, exactly one wins", async () => {
      const table = await make();
      const writers = [..."abcdefgh"];
      const won = await Promise.all(writers.map((writer) => table.putIfNewer({ ...item("k"), version: 1, writer })));
      expect(writers.filter((_, index) => won[index])).toEqual([(await table.get(item("k")))?.writer]);
    });

    test("A delete takes any number of keys, repeated or missing", async () => {
      const table = await make();
      const doomed = Array.from({ length: 60 }, (_, index) => item(`d${index}`));
      await Promise.all([...doomed, item("kept")].map((each) => table.put(each)));
      await table.delete([]);
      await table.delete([item("d0"), ...doomed, item("missing")].map(({ pk, sk }) => ({ pk, sk })));
      expect(await keysOf(table)).toEqual(["kept"]);
    });

    test("Waiting for a change ends when the time is up, or on abort", async () => {
      const table = await make();
      const waiting = new AbortController();
      const waits = [table.changed("p", 5), table.changed("p", AN_HOUR, waiting.signal)];
      waiting.abort();
      waits.push(table.changed("p", AN_HOUR, waiting.signal));
      expect(await Promise.all(waits)).toEqual([undefined, undefined, undefined]);
    });
  });
}

export interface BlobsUnderTest {
  readonly blobs: Blobs;
  /** What keys start with, as in `s3://bucket/`. */
  readonly root?: string;
}

export function blobsContract(name: string, make: Make<BlobsUnderTest>): void {
  const open = async () => {
    const { blobs, root = "" } = await make();
    const fill = (names: string[]) => Promise.all(names.map((each) => blobs.put(root + each, bytes(each))));
    const names = async (prefix = "", after?: string) =>
      (await blobs.list(root + prefix, after && root + after)).blobs.map(({ key }) => key.slice(root.length));
    return { blobs, root, fill, names };
  };

  describe(`${name} as blobs`, () => {
    test("Of several that put a key only if it is absent, one does", async () => {
      const { blobs, root, names } = await open();
      const wrote = await Promise.all(["0", "1", "2"].map((each) => blobs.putIfAbsent(`${root}in/a b`, bytes(each))));
      expect(wrote.filter(Boolean)).toHaveLength(1);
      expect(text(await blobs.get(`${root}in/a b`))).toBe(String(wrote.indexOf(true)));
      expect(await names()).toEqual(["in/a b"]);
    });

    test.each(["plain", "in/a b+c.csv", "100%/%20%2F.txt", "städte/東京 😀.csv", "k=v/a&b<c>'?#.txt"])(
      "The key %j can be put, read, listed, moved and deleted",
      async (key) => {
        const { blobs, root, fill, names } = await open();
        await fill([key]);
        expect(text(await blobs.get(root + key))).toBe(key);
        const info = await blobs.head(root + key);
        expect(info).toMatchObject({ key: root + key, size: bytes(key).length, etag: expect.any(String) });
        expect(await blobs.list(root + key)).toEqual({ blobs: [info], more: false });
        await blobs.move(root + key, `${root}to/${key}`);
        expect(await names()).toEqual([`to/${key}`]);
        await blobs.delete([`${root}to/${key}`, `${root}missing`]);
        expect(await names()).toEqual([]);
      },
    );

    test("A shallow listing gives folders in place of what they hold", async () => {
      const { blobs, root, fill } = await open();
      await fill(["in/a", "in/b/1", "in/b/deep/2", "in/c/3", "in/d", "other"]);
      const page = await blobs.list(`${root}in/`, undefined, true);
      expect(page.blobs.map(({ key }) => key)).toEqual([`${root}in/a`, `${root}in/d`]);
      expect(page.folders).toEqual([`${root}in/b/`, `${root}in/c/`]);
      expect((await blobs.list(`${root}in/`, `${root}in/b/\u{10FFFF}`, true)).folders).toEqual([`${root}in/c/`]);
    });

    test("What is missing, a folder, or beneath an object reads as undefined", async () => {
      const { blobs, root, fill, names } = await open();
      await fill(["folder/file"]);
      for (const key of ["missing", "folder", "folder/file/below"]) {
        expect([await blobs.get(root + key), await blobs.head(root + key)]).toEqual([undefined, undefined]);
        expect(await blobs.get(root + key, { range: { start: 0, end: 0 } })).toBeUndefined();
      }
      expect([await names("missing/"), await names("folder/file/")]).toEqual([[], []]);
    });

    test("A range is cut short at the end, and may be empty", async () => {
      const { blobs, root, fill } = await open();
      await Promise.all([fill(["0123456789"]), blobs.put(`${root}empty`, bytes(""))]);
      const read = async (start: number, end: number, key = "0123456789") =>
        text(await blobs.get(root + key, { range: { start, end } }));
      expect([await read(2, 5), await read(7, 99), await read(7, Infinity)]).toEqual(["234", "789", "789"]);
      expect([await read(3, 3), await read(10, 12), await read(50, 60)]).toEqual(["", "", ""]);
      expect([await read(0, 9, "empty"), text(await blobs.get(`${root}empty`))]).toEqual(["", ""]);
    });

    test("An object that has changed reads as missing under its old ETag", async () => {
      const { blobs, root } = await open();
      const key = `${root}k`;
      await blobs.put(key, bytes("old"));
      const etag = (await blobs.head(key))?.etag;
      expect(text(await blobs.get(key, { etag }))).toBe("old");
      await blobs.put(key, bytes("new"));
      for (const range of [undefined, { start: 0, end: 2 }, { start: 1, end: 1 }, { start: 8, end: 9 }]) {
        expect(await blobs.get(key, { etag, range })).toBeUndefined();
      }
    });

    test("Changing a buffer after a put, or after a get, changes nothing stored", async () => {
      const { blobs, root } = await open();
      const written = Buffer.from("kept");
      await blobs.put(`${root}k`, written);
      written.fill(0);
      (await blobs.get(`${root}k`))?.fill(0);
      expect(text(await blobs.get(`${root}k`))).toBe("kept");
    });

    test("A listing matches a prefix anywhere in a name, in key order, after a key", async () => {
      const { fill, names } = await open();
      await fill(["b", "a0", "a/z", "a/b/c", "a.txt", "a-1"]);
      expect(await names("a")).toEqual(["a-1", "a.txt", "a/b/c", "a/z", "a0"]);
      expect(await names("a/")).toEqual(["a/b/c", "a/z"]);
      expect(await names("", "a/b/c")).toEqual(["a/z", "a0", "b"]);
      expect(await names("a", "a/a")).toEqual(["a/b/c", "a/z", "a0"]);
    });

    test("A folder of over 1,000 objects is listed in pages and deleted whole, sparing its neighbours", async () => {
      const { blobs, root, fill, names } = await open();
      const all = Array.from({ length: 1002 }, (_, index) => `out/${index % 2}/${1000 + index}`).sort();
      for (let at = 0; at < all.length; at += 20) await fill(all.slice(at, at + 20));
      await fill(["output"]);
      const first = await blobs.list(`${root}out/`);
      const second = await blobs.list(`${root}out/`, first.blobs.at(-1)?.key);
      expect([first.blobs.length, first.more, second.more]).toEqual([1000, true, false]);
      expect([...first.blobs, ...second.blobs].map(({ key }) => key)).toEqual(all.map((key) => root + key));
      await blobs.deleteFolder(`${root}out/`);
      await blobs.deleteFolder(`${root}never/`);
      expect(await names()).toEqual(["output"]);
    });

    test.each([0, 5, 17 * 2 ** 20])("An upload of %i bytes is stored, and its file removed", async (size) => {
      const { blobs, root } = await open();
      const [file, content] = [join(temporaryFolder(), "upload"), Buffer.alloc(size, "a pattern of 19 b..")];
      writeFileSync(file, content);
      await blobs.upload(`${root}up/loaded`, file);
      expect(existsSync(file)).toBe(false);
      expect(content.equals((await blobs.get(`${root}up/loaded`)) ?? bytes("missing"))).toBe(true);
    });

    test("A move replaces its target and can be repeated, but fails if neither end exists", async () => {
      const { blobs, root, fill, names } = await open();
      await fill(["from", "to"]);
      await Promise.all([1, 2].map(() => blobs.move(`${root}from`, `${root}to`)));
      await blobs.move(`${root}from`, `${root}to`);
      expect([await names(), text(await blobs.get(`${root}to`))]).toEqual([["to"], "from"]);
      await expect(blobs.move(`${root}nothing`, `${root}nowhere`)).rejects.toThrow();
    });
  });
}

export interface QueueUnderTest {
  readonly queue: Queue;
  readonly clock: Clock;
  /** The bodies delivered so far. */
  readonly delivered: readonly string[];
}

export function queueContract(name: string, make: Make<QueueUnderTest>): void {
  describe(`${name} as a queue`, () => {
    test("Every message is delivered as it was sent", async () => {
      const { queue, clock, delivered } = await make();
      const bodies = [
        ...Array.from({ length: 25 }, (_, index) => `m${index}`),
        '{"a":"<&>\\u00e9"}',
        "x".repeat(200_000),
      ];
      await Promise.all(bodies.map((body) => queue.send(body)));
      await until(clock, () => new Set(delivered).size === bodies.length);
      expect(new Set(delivered)).toEqual(new Set(bodies));
    });

    test("A delayed message does not come early", async () => {
      const { queue, clock, delivered } = await make();
      const sentAt = clock.now();
      await queue.send("later", 0.5);
      await until(clock, () => delivered.includes("later"));
      expect(clock.now() - sentAt).toBeGreaterThanOrEqual(495);
    });
  });
}

export interface LauncherUnderTest {
  readonly launcher: Launcher;
  readonly clock: Clock;
  /** The payloads of the executors started so far. They do not end. */
  readonly started: readonly string[];
}

export function launcherContract(name: string, make: Make<LauncherUnderTest>): void {
  describe(`${name} as a launcher`, () => {
    test("A launch returns while its executor still runs, and hands it the payload", async () => {
      const { launcher, clock, started } = await make();
      const payload = '{"v":1,"type":"LaunchExecutor","executorId":"1","shard":0}';
      await launcher.launch(payload);
      await until(clock, () => started.length > 0);
      expect(JSON.parse(String(started[0]))).toEqual(JSON.parse(payload));
    });

    test("Its capacity leaves room for at least one task", async () => {
      const { maxExecutors, executorCores, maxActiveRuns } = await (await make()).launcher.capacity();
      for (const limit of [maxExecutors, executorCores, maxActiveRuns]) expect(limit).toBeGreaterThanOrEqual(1);
    });
  });
}

export function clockContract(name: string, make: Make<Clock>): void {
  describe(`${name} as a clock`, () => {
    test("Time passes during a sleep", async () => {
      const clock = await make();
      const before = clock.now();
      await clock.sleep(30);
      expect(clock.now() - before).toBeGreaterThanOrEqual(28);
    });

    test("A sleep of any length lasts until it is aborted, and then resolves", async () => {
      const [clock, sleeping] = [await make(), new AbortController()];
      const sleeps = [AN_HOUR, 2 ** 40].map((ms) => clock.sleep(ms, sleeping.signal));
      expect(await Promise.race([...sleeps, clock.sleep(20).then(() => "still asleep")])).toBe("still asleep");
      sleeping.abort();
      await Promise.all([...sleeps, clock.sleep(AN_HOUR, sleeping.signal)]);
    });

    test("Ids are short, alphanumeric and never repeat", async () => {
      const clock = await make();
      const ids = Array.from({ length: 2000 }, () => clock.uniqueId());
      expect(new Set(ids.filter((id) => /^[A-Za-z0-9]{1,24}$/.test(id))).size).toBe(ids.length);
    });
  });
}

export function monitorContract(name: string, make: Make<{ monitor: Monitor; lines(): string[] }>): void {
  describe(`${name} as a monitor`, () => {
    test("A log entry stays on one line, with its fields", async () => {
      const { monitor, lines } = await make();
      monitor.log("error", "two\nlines", { runId: "run-1" });
      expect(lines()).toEqual([expect.stringMatching(/^(?=.*two.+lines)(?=.*run-1).*$/)]);
    });

    test("An ending can be announced twice", async () => {
      const { monitor } = await make();
      const ending = { runId: "run-1", program: "p", status: "succeeded", args: {} } as const;
      await monitor.runEnded(ending);
      await expect(monitor.runEnded(ending)).resolves.toBeUndefined();
    });
  });
}

async function until(clock: Clock, isDone: () => boolean): Promise<void> {
  for (const deadline = clock.now() + 60_000; !isDone(); await clock.sleep(10)) {
    if (clock.now() > deadline) throw new Error("It did not happen within a minute");
  }
}
