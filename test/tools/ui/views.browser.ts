// Every view, over finished runs of the built `flintwork`.
import { beforeAll, describe, expect, test } from "vitest";
import { program, project } from "../../e2e/harness.ts";
import { card, column, inspect, open, painted, serveUi, textOf } from "./browser.ts";

const MARKUP = `<img src=x onerror=alert(1)></pre><script>alert(2)</script>&amp;`;
const PAUSE = "const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));";

const here = project({
  "orders.ts": program(
    `
    console.log("Totals for", args.region);
    sc.setLocalProperty("scheduler.pool", "reports");
    const orders = sc.range(0, 120_000, 1, 12).mapPartitions(async (ids) => {
      const { partitionId, attemptNumber } = sc.taskContext();
      console.log("reading part", partitionId);
      await pause(200 + 30 * partitionId);
      if (partitionId === 2 && attemptNumber < 2) throw new Error("The price service answered 503");
      return Array.from(ids, (id): [number, number] => [id % 10 < 8 ? 0 : id % 997, id]);
    });
    const customers = sc.range(0, 997, 1, 2).map((id) => [id, "customer " + id]);
    const joined = orders.join(customers, 6).mapPartitions(async (rows) => {
      const all = [...rows];
      await pause(all.length / 15);
      return all;
    });
    const totals = joined.map(([, [amount, name]]) => [name, amount]).reduceByKey((a, b) => a + b, 4);
    return [await totals.count(), await totals.top(3)];`,
    PAUSE,
  ),
  "crash.ts": program(
    `
    await sc.range(0, 6, 1, 6).foreach(async (n) => {
      await pause(300);
      if (n === 1 && sc.taskContext().attemptNumber === 0) process.kill(process.pid, "SIGKILL");
    });
    await sc.range(0, 6, 1, 6).foreach((n) => pause(n === 5 && sc.taskContext().attemptNumber === 0 ? 60_000 : 200));`,
    PAUSE,
  ),
  "<b>broken.ts": program(`
    console.log(args.note);
    await sc.parallelize([1, 2], 2).foreach((n) => {
      console.error(args.note);
      if (n === 2) throw Object.assign(new Error(args.note), { name: "<i>Odd" });
    });`),
  "idle.ts": program("return 1;"),
  "ingest.ts": program(
    `
    const rows = sc.jsonl("in", { bookmark: "orders", onCorruptFile: "skip" });
    await rows.count();
    await sc.once("look", () => readFileSync("mended"));
    await rows.saveAsJsonl("out", { append: true });`,
    'import { readFileSync } from "node:fs";',
  ),
  "query.ts": program(
    `const db = sqlContext(sc);
    const t = db.table(sc.range(0, 4, 1, 2).map((n) => ({ n })), { n: "int" });
    await db.iceberg("totals").append(db.query("select n % 2 as k, sum(n)::int as total from t group by k", { tables: { t } }));`,
    'import { sqlContext } from "flintwork/sql";',
  ),
  "in/a.jsonl": '{"n":1}\n{"n":2}\n',
  ...Object.fromEntries([1, 2, 3, 4, 5].map((n) => [`in/broken-${n}.jsonl.gz`, "no gzip"])),
});

let url: string;

beforeAll(async () => {
  const conf = (...settings: string[]) => settings.flatMap((setting) => ["--conf", setting]);
  const fair = conf("scheduler.mode=FAIR");
  const wary = conf("speculation=true", "speculation.quantile=0.75", "network.timeout=6s");
  await here.json("run", "query.ts", "--id", "query");
  await here.flintwork("run", "ingest.ts", "--id", "ingest");
  here.write("mended");
  await here.json("retry", "ingest");
  await here.json("run", "orders.ts", "--id", "orders", "--master", "local[4,3]", "--arg", "region=north", ...fair);
  await here.json("run", "crash.ts", "--id", "crash", "--master", "local-cluster[2,1,1024]", ...wary);
  await here.flintwork("run", "<b>broken.ts", "--id", "broken", "--arg", `note=${MARKUP}`);
  await here.json("run", "idle.ts", "--id", "idle");
  ({ url } = await serveUi(here));
});

test("the list has every run, newest first, and leads to each", async () => {
  const page = await open(url);
  expect((await column(card(page, "7 runs"), "Status")).join().replace(/\s+/g, " ")).toBe(
    "succeeded,failed,succeeded,succeeded,succeeded,failed retried as ingest.retry1 succeeded,succeeded",
  );
  await page.getByRole("searchbox").fill("REGION=north");
  await card(page, "1 of 7 runs").getByRole("link", { name: "orders" }).click();
  await textOf(page.locator(".heading")).toMatch(/orders.* succeeded /);
  await textOf(page.locator(".summary")).toMatch(/Arguments region=north Result \[ 997, .*customer/);
  await textOf(page.locator(".figures")).toContain("Tasks 28 / 28");
});

test("a pipeline shows its bookmark, its save, the files that it skipped, and its retry", async () => {
  const page = await open(url);
  await textOf(card(page, "Bookmarks")).toContain("orders 6 files, by ingest.retry1");
  await page.goto(`${url}#/ingest`);
  await textOf(page.locator(".heading")).toContain("retried as ingest.retry1 succeeded");
  await page.locator(".heading").getByRole("link", { name: "ingest.retry1" }).click();
  await textOf(page.locator(".heading")).toContain("retry of ingest");
  await textOf(page.locator(".summary")).toMatch(
    /Reused from .* count at .*Done before this retry: took 6 files .* bookmark orders Appended 2 rows to /,
  );
  await page.getByRole("button", { name: "Show 3 more" }).click();
  await textOf(page.locator(".findings")).toMatch(/skipped 5 corrupt files.*broken-5/);
  await card(page, "Jobs").getByRole("link", { name: "count" }).click();
  await textOf(page.locator(".node")).toMatch(/^Stage 0 reused count .* (\d) \/ \1, \1 reused$/);
});

test("a query's stage shows its SQL, as `status --json` does, with a link to the stage that it reads", async () => {
  const { stages } = await here.json("status", "query");
  expect(stages.at(-1).sql).toMatch(/^SELECT .*sum\(.*\n *FROM /s);
  const page = await open(`${url}#/query/stages/${stages.at(-1).id}`);
  expect(await card(page, /^SQL$/).locator("pre").innerText()).toBe(stages.at(-1).sql);
  await textOf(card(page, /^SQL$/)).toContain("FROM stage_0");
  await card(page, /^SQL$/).getByRole("link", { name: "Stage 0" }).click();
  await textOf(card(page, /^SQL$/)).toContain("FROM rdd");
  await page.goto(`${url}#/query`);
  await textOf(card(page, "Jobs")).toContain("Runs part of the query");
  await textOf(page.locator(".summary")).toMatch(/Commits Appended 2 rows to \S+totals.*, in snapshot \d+/);
});

describe("where it is, and why it is slow", () => {
  test("the graph names stages by the user's lines, and shows whose output a later job reused", async () => {
    const page = await open(`${url}#/orders`);
    await textOf(card(page, "Stage graph")).toMatch(
      /join orders\.ts:13.*reduceByKey orders\.ts:18.*count orders\.ts:19/,
    );
    expect(await page.locator(".graph path").count()).toBe(3);
    await textOf(page.locator(".node", { hasText: "Stage 0" })).toContain("2 failed");
    await card(page, "Jobs").getByRole("link", { name: "top" }).click();
    await expect.poll(() => page.locator(".node .status").allInnerTexts()).toEqual(["skipped", "succeeded"]);
    await textOf(page.locator(".node.skipped")).toContain("done by stage 2");
    await page.getByRole("navigation").getByRole("link", { name: "stages" }).click();
    await textOf(card(page, "Stages")).toContain("3 more skipped");
    expect(await column(card(page, "Stages"), "Stage")).toEqual(["0", "1", "2", "3", "7"]);
  });

  test("skew is pointed out, and its stage shows the spread and the slowest task first", async () => {
    const page = await open(`${url}#/orders`);
    const finding = page.getByRole("listitem").filter({ hasText: "Skew" });
    await textOf(finding).toContain("A few keys hold most rows");
    await finding.getByRole("link", { name: "Stage" }).click();
    await textOf(card(page, "Spread over tasks")).toMatch(/Shuffle rows read( [\d,]+){5}/);
    await textOf(card(page, /^Stage 2/)).toMatch(/Locality 6 [A-Z_]+ Pool reports/);
    const rows = async () => (await column(card(page, /^Tasks/), "Rows in")).map((n) => Number(n.replaceAll(",", "")));
    expect((await rows())[0]).toBeGreaterThan(96_000);
    await page.getByRole("button", { name: "Rows in" }).click({ clickCount: 2 });
    await expect.poll(async () => (await rows()).at(-1)).toBeGreaterThan(96_000);
  });

  test("the timeline marks failures and retries, and speculative copies only where there were some", async () => {
    const page = await open(`${url}#/orders`);
    for (const mark of ["failed", "retry"]) await painted(page, mark).toBeGreaterThan(0);
    await painted(page, "speculative").toBe(0);
    await painted(await open(`${url}#/crash`), "speculative").toBeGreaterThan(0);
  });

  test("executors show which was lost, and pools what they ran", async () => {
    const crash = await open(`${url}#/crash/executors`);
    expect(await column(card(crash, "Executors"), "Status")).toContainEqual(expect.stringMatching(/^lost/));
    await textOf(crash.locator(".figures")).toMatch(/\d lost/);
    const pools = card(await open(`${url}#/orders/executors`), "Pools");
    expect([await column(pools, "Pool"), await column(pools, "Succeeded")]).toEqual([
      ["default", "reports"],
      ["–", "28"],
    ]);
  });
});

describe("why it failed, and what it cost", () => {
  test("an error has the user's own line, and leads to its task's logs", async () => {
    const page = await open(`${url}#/orders/errors`);
    await textOf(card(page, "2 failed attempts")).toMatch(
      /answered 503 .*orders\.ts:9:\d+.* 2 times, first in partition 2/,
    );
    await page.getByRole("link", { name: "Its logs" }).click();
    await textOf(page.locator(".logs")).toMatch(/^\S+ stage \d partition 2 reading part 2$/);
  });

  test("logs can be searched, and narrowed to the program's body", async () => {
    const page = await open(`${url}#/orders/logs`);
    const lines = () => expect.poll(() => page.locator("samp").allInnerTexts());
    await lines().toHaveLength(15);
    await page.getByRole("searchbox").fill("PART 11");
    await lines().toEqual(["reading part 11"]);
    await page.getByRole("combobox").selectOption("driver");
    await page.getByText("No lines match").waitFor();
    await page.getByRole("searchbox").fill("");
    await lines().toEqual(["Totals for north"]);
  });

  test("the cost is the one that `flintwork status` gives, and is called an estimate", async () => {
    const { dollars } = (await here.json("status", "orders")).cost;
    const cost = card(await open(`${url}#/orders/cost`), "Estimated cost");
    const lines = (await column(cost, "Cost")).map((cell) => Number(cell.slice(1)));
    expect(lines.reduce((a, b) => a + b) / dollars).toBeCloseTo(1, 1);
    await textOf(cost).toContain("nothing was billed");
  });
});

test("markup in a file's name, an argument, an error or a log line stays text", async () => {
  for (const view of ["", "broken", "broken/stages/0", "broken/errors", "broken/logs"]) {
    const page = await open(`${url}#/${view}`);
    await textOf(page.locator("main > :not(.heading)").filter({ hasText: MARKUP }).first()).toContain(MARKUP);
    await textOf(page.locator("main")).toMatch(/^(?!.*%3C).*<b>broken/);
    expect(await page.locator("main :is(img, script)").count()).toBe(0);
  }
});

test("a run with no action says so in every tab", async () => {
  const page = await open(`${url}#/idle`);
  const tabs = {
    overview: "No jobs",
    stages: "No stages",
    executors: "No executors",
    errors: "No errors",
    logs: "Nothing was printed",
  };
  for (const [name, text] of Object.entries(tabs)) {
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await textOf(page.locator(".empty")).toContain(text);
  }
});

test("the keyboard alone gets from the list to a task on the timeline, and on to its logs", async () => {
  const page = await open(url);
  async function tabTo(selector: string) {
    await page.locator(selector).waitFor();
    for (let presses = 0; (await page.locator(`${selector}:focus-visible`).count()) === 0; presses++) {
      expect(presses, selector).toBeLessThan(40);
      await page.keyboard.press("Tab");
    }
  }
  await tabTo('a[href="#/orders/overview"]');
  await page.keyboard.press("Enter");
  await tabTo("canvas");
  const readout = page.locator(".readout");
  await page.keyboard.press("ArrowRight");
  await textOf(readout).toMatch(/partition \d+, attempt 0/);
  const first = await readout.innerText();
  await page.keyboard.press("ArrowDown");
  await expect.poll(() => readout.innerText()).not.toBe(first);

  const zoomed = () => expect.poll(() => page.getByRole("button", { name: "Show all" }).isEnabled());
  await page.keyboard.press("+");
  await zoomed().toBe(true);
  await page.keyboard.press("0");
  await zoomed().toBe(false);
  await tabTo('.readout a[href*="logs"]');
  await page.keyboard.press("Enter");
  await card(page, "Logs").waitFor();
});

test.each([
  ["light", { colorScheme: "light" }, "rgb(246, 246, 244)"],
  ["dark", { colorScheme: "dark" }, "rgb(17, 18, 20)"],
  ["narrow", { viewport: { width: 420, height: 800 } }, "rgb(246, 246, 244)"],
] as const)("every view is legible and labelled on a %s screen", async (look, options, background) => {
  const tabs = ["stages", "stages/2", "executors", "errors", "logs", "cost"].map((tab) => `orders/${tab}`);
  const page = await open(url, options);
  for (const view of [
    "",
    "orders",
    ...tabs,
    "crash",
    "crash/executors",
    "broken",
    "ingest.retry1",
    "query",
    "idle",
    "unknown",
  ]) {
    await page.goto(`${url}#/${view}`);
    await page.reload();
    expect(await page.evaluate("getComputedStyle(document.body).backgroundColor")).toBe(background);
    await inspect(page, `${look}-${view.replaceAll("/", "-") || "list"}`);
  }
});
