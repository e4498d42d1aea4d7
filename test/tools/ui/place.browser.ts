// The page keeps its reader's place: over Back and reload, and while a run moves on.
import type { BrowserContextOptions, Page } from "playwright-core";
import { describe, expect, onTestFinished, test } from "vitest";
import { startUi, type UiOptions } from "../../../lib/tools/ui/server.ts";
import { Story, thrown, troubledRun } from "../history/story.ts";
import { card, column, inspect, open, textOf } from "./browser.ts";
import { StorySource } from "./story-source.ts";

async function show(stories: Story[], route: string, options?: BrowserContextOptions & UiOptions) {
  const source = new StorySource(stories);
  const { url, close } = await startUi(source, options);
  onTestFinished(close);
  return { source, url, page: await open(`${url}#/${route}`, options) };
}

const liveStory = () => new Story({}, "run-1", Date.now() - 20_000);

const scrollOf = (page: Page) => page.evaluate<number>("scrollY");

/** Checks the view after going elsewhere and back, and again after a reload. */
async function survives(page: Page, leave: () => Promise<void>, check: () => Promise<void>) {
  await leave();
  await page.goBack();
  await check();
  await page.reload();
  await check();
}

describe("Back and reload keep", () => {
  test("the list's filters, order, length and position", async () => {
    const stories = Array.from({ length: 120 }, (_, n) =>
      new Story({}, `run-${n}`).wait(n + 1).end(n % 2 ? "failed" : "succeeded"),
    );
    const { page } = await show(stories, "");
    await page.getByRole("combobox", { name: "Status" }).selectOption("failed");
    await page.getByRole("button", { name: "Duration" }).click();
    await page.getByRole("button", { name: "Show more" }).click();
    const link = page.getByRole("link", { name: "run-21" });
    await link.scrollIntoViewIfNeeded();
    const position = await scrollOf(page);
    expect(position).toBeGreaterThan(1000);
    const leave = async () => {
      await link.click();
      await page.locator(".figures").waitFor();
      await expect.poll(() => scrollOf(page)).toBe(0);
    };
    await survives(page, leave, async () => {
      const durations = await column(card(page, "60 of 120 runs"), "Duration");
      expect([durations.length, durations[0]]).toEqual([60, "120 ms"]);
      await expect.poll(() => scrollOf(page)).toBe(position);
    });
  });

  test("the timeline's zoom and chosen task, and a search of the logs", async () => {
    const { page } = await show([troubledRun()], "run-1");
    await page.getByRole("button", { name: "slowest" }).click();
    await page.getByRole("button", { name: "Zoom in" }).click();
    const toLogs = () => page.getByRole("navigation").getByRole("link", { name: "logs" }).click();
    await survives(page, toLogs, async () => {
      await textOf(page.locator(".readout")).toMatch(/510 ms killed .*Killed because another attempt succeeded/);
      expect(await page.getByRole("button", { name: "Show all" }).isEnabled()).toBe(true);
    });
    await toLogs();
    await page.getByRole("searchbox").fill("needle");
    await page.getByRole("combobox").selectOption("stage-0");
    await survives(
      page,
      () => page.getByRole("link", { name: "All runs" }).click(),
      async () => {
        await expect.poll(() => page.getByRole("searchbox").inputValue()).toBe("needle");
        expect(await page.getByRole("combobox").inputValue()).toBe("stage-0");
      },
    );
  });
});

describe("while a run is live", () => {
  test("the chosen task stays the same one as lanes are added above it", async () => {
    const story = liveStory().executor("b").job({ 0: 9 }).submit(0);
    story.wait(5000).task(0, 7, { executorId: "b", ms: 4000 });
    const { page } = await show([story], "run-1");
    await page.getByRole("button", { name: "slowest" }).click();
    await textOf(page.locator(".readout")).toContain("partition 7");
    for (const partition of [0, 1, 2]) story.finish(story.assign(0, partition), { ms: 3000 });
    await textOf(page.locator(".node")).toContain("4 / 9");
    await textOf(page.locator(".readout")).toContain("partition 7");
  });

  test("the focused link stays on its task as slower ones end", async () => {
    const story = liveStory().job({ 0: 40 }).submit(0).task(0, 0).task(0, 1);
    const { page } = await show([story], "run-1/stages/0");
    await page.locator('a[href$="logs/task-1"]').focus();
    for (let partition = 2; partition < 30; partition++) story.task(0, partition, { ms: 200 + partition });
    await textOf(card(page, /^Tasks/)).toContain("30 attempts");
    expect(await page.locator(":focus").getAttribute("href")).toMatch(/logs\/task-1$/);
  });

  test("the graph stays at the latest job between two, and a failed job past the eighth is listed", async () => {
    const story = liveStory();
    for (let id = 0; id < 12; id++) {
      story
        .job({ [id]: 1 })
        .stage(id, () => ({ ms: id === 0 ? 5000 : 100 }))
        .endJob(id, id === 9 ? "bad" : undefined);
    }
    const { page } = await show([story], "run-1");
    await textOf(card(page, "Stage graph")).toContain("Job 11");
    expect((await column(card(page, "Jobs"), "Job")).slice(7)).toEqual(["7", "9", "11"]);
  });

  test("logs follow the newest line, and stand still for a reader who has scrolled up", async () => {
    const { page, source } = await show([liveStory()], "run-1/logs");
    const print = (count: number) => {
      for (let n = 0; n < count; n++) {
        source.taskLines.push({
          at: source.taskLines.length,
          level: "info",
          text: `line ${source.taskLines.length + 1}`,
        });
      }
    };
    const topLine = () =>
      page.locator(".logs").evaluate((pane) => {
        const { top } = pane.getBoundingClientRect();
        return [...pane.querySelectorAll("samp")].find((line) => line.getBoundingClientRect().top >= top)?.textContent;
      });
    print(2500);
    await textOf(page.locator(".pager")).toContain("Lines 501 to 2,500 of 2,500");
    await expect.poll(topLine).toMatch(/^line 24\d\d$/);
    await page.locator(".logs").evaluate((pane) => pane.scrollTo({ top: 5000 }));
    const reading = await topLine();
    await expect.poll(() => page.getByRole("button", { name: "Newest" }).isEnabled()).toBe(true);
    print(300);
    await textOf(page.locator(".pager")).toContain("Lines 501 to 2,500 of 2,800");
    expect(await topLine()).toBe(reading);
    await page.reload();
    await expect.poll(topLine).toBe(reading);
    await inspect(page, "long-logs");

    for (const [name, lines] of [
      ["Earlier", "1 to 500"],
      ["Later", "501 to 2,500"],
      ["Newest", "801 to 2,800"],
    ]) {
      await page.getByRole("button", { name }).click();
      await textOf(page.locator(".pager")).toContain(`Lines ${lines} of`);
    }

    await expect.poll(topLine).toMatch(/^line 27\d\d$/);
    await page.locator(".logs").evaluate((pane) => pane.scrollTo({ top: 5000 }));
    await expect.poll(() => page.getByRole("button", { name: "Newest" }).isEnabled()).toBe(true);
    print(100);
    await textOf(page.locator(".pager")).toContain("Lines 801 to 2,800 of 2,900");
    await page.locator(".logs").evaluate((pane) => pane.scrollTo({ top: pane.scrollHeight }));
    await textOf(page.locator(".pager")).toContain("Lines 901 to 2,900 of 2,900");
    print(100);
    await expect.poll(topLine).toMatch(/^line 29\d\d$/);
  });

  test("the second click of a double click on cancel does not reach what was behind the dialog", async () => {
    const { page, source } = await show([liveStory().job({ 0: 2 }).submit(0)], "run-1");
    await page.getByRole("button", { name: "Cancel run" }).click();
    await page.locator(".node").evaluate((link) => {
      const cover = Object.assign(document.createElement("a"), { href: link.href });
      Object.assign(document.body.appendChild(cover).style, { position: "fixed", inset: 0 });
    });
    await page.getByRole("button", { name: "Yes, cancel it" }).dblclick();
    await expect.poll(() => source.cancelled).toEqual(["run-1"]);
    expect(page.url()).toMatch(/#\/run-1$/);
    await page.mouse.click(300, 300);
    await expect.poll(() => page.url()).toMatch(/stages\/0$/);
  });
});

describe("a task among thousands", () => {
  function crowded() {
    const story = new Story().job({ 0: 3000 }).submit(0);
    for (let partition = 0; partition < 3000; partition++) {
      if (partition % 1000 === 500) story.task(0, partition, { ms: 10, reason: thrown("bad") });
      story.task(0, partition);
    }
    return story.complete(0).endJob(0).end();
  }

  const isOnScreen = (page: Page) =>
    page.locator(".readout").evaluate((part) => part.getBoundingClientRect().bottom <= innerHeight + 1);

  test("is jumped to on the timeline, with its details on screen", async () => {
    const { page } = await show([crowded()], "run-1", { viewport: { width: 1280, height: 500 } });
    for (const partition of [500, 1500, 2500, 500]) {
      await page.getByRole("button", { name: "failed 3" }).press("Enter");
      await textOf(page.locator(".readout")).toContain(`failed partition ${partition},`);
      expect(await isOnScreen(page)).toBe(true);
    }
  });

  test("is found in its stage's table, which leads to it on the timeline", async () => {
    const { page } = await show([crowded()], "run-1/stages/0", { viewport: { width: 1280, height: 500 } });
    const tasks = card(page, /^Tasks/);
    await tasks.getByRole("combobox").selectOption("retry");
    await expect.poll(() => column(tasks, "Partition")).toEqual(["500", "1500", "2500"]);
    await tasks.getByRole("searchbox").fill("1500");
    await tasks.getByRole("link", { name: "Timeline" }).click();
    await textOf(page.locator(".readout")).toContain("partition 1500, attempt 1 (retry)");
    await expect.poll(() => isOnScreen(page)).toBe(true);
    await inspect(page, "jumped");
  });

  test("stays in sight, after a finding's link, while the page above it loads", async () => {
    const story = new Story().job({ 0: 5 }).stage(0, (partition) => ({ ms: partition === 3 ? 9000 : 100 }));
    const { page, source } = await show([story.endJob(0).end()], "run-1/stages/0", {
      viewport: { width: 1280, height: 500 },
    });
    const link = page.getByRole("link", { name: "On the timeline" });
    const isInSight = () =>
      page.locator("canvas").evaluate(async (part) => {
        for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
        const { top, bottom } = part.getBoundingClientRect();
        return top >= 0 && bottom <= innerHeight;
      });
    const pending = [];
    source.result = () => new Promise((resolve) => pending.push(resolve));
    await page.reload();
    await link.click();
    await textOf(page.locator(".readout")).toContain("partition 3,");
    await expect.poll(() => pending.length).toBeGreaterThan(0);
    for (const resolve of pending) resolve("row\n".repeat(50));
    await textOf(page.locator(".summary")).toContain("Result");
    expect(await isInSight()).toBe(true);

    // From the overview itself. The second time, the address is the one that the page already has.
    await page.getByRole("navigation").getByRole("link", { name: "overview" }).click();
    for (const _ of [1, 2]) {
      await page.mouse.wheel(0, -2000);
      await expect.poll(() => scrollOf(page)).toBe(0);
      await link.click();
      await expect.poll(isInSight).toBe(true);
    }
  });

  test("gives its details to a touch", async () => {
    const { page } = await show([crowded()], "run-1", { hasTouch: true, viewport: { width: 390, height: 800 } });
    await page.locator("canvas").tap({ position: { x: 200, y: 64 } });
    await textOf(page.locator(".readout")).toMatch(/succeeded partition \d+/);
    expect(await isOnScreen(page)).toBe(true);
  });
});

test("the page works from its printed address, and without the token says where that is", async () => {
  const { page, url } = await show([troubledRun()], "");
  await page.getByRole("link", { name: "run-1" }).click();
  await page.reload();
  await textOf(page.locator(".heading")).toContain("failed");
  await page.goto(new URL(url).origin);
  await textOf(page.getByRole("alert")).toContain('Open the address that "flintwork ui" printed');
});

test("a stage's attempt that was under way when its run was interrupted is not called running", async () => {
  const story = liveStory().job({ 0: 1 }).submit(0).complete(0, "Map output is missing").submit(0);
  const { page, source } = await show([story], "run-1/stages/0");
  const outcomes = () => column(card(page, "Stage attempts"), "Outcome");
  await expect.poll(outcomes).toEqual(["Map output is missing", "Running"]);
  source.interrupted.add("run-1");
  await expect.poll(outcomes).toEqual(["Map output is missing", "Interrupted"]);
});
