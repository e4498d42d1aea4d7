// A real run of 100,000 tasks. The work that the page does is asserted; its timings are only printed.
import { beforeAll, expect, test } from "vitest";
import { program, project } from "../../e2e/harness.ts";
import { card, column, inspect, open, painted, serveUi, textOf } from "./browser.ts";

const here = project({ "large.ts": program("return sc.range(0, 100_000, 1, 100_000).count();") });
let url: string;

beforeAll(async () => {
  expect(await here.json("run", "large.ts", "--id", "large")).toBe(100_000);
  ({ url } = await serveUi(here));
});

test("the timeline's work follows its pixels, not its tasks", async () => {
  const began = performance.now();
  const page = await open(`${url}#/large`);
  await textOf(page.locator(".figures")).toContain("100,000 / 100,000");
  console.log(`Opened in ${Math.round(performance.now() - began)} ms`);
  await painted(page, "stage-0").toBeGreaterThan(0.1);
  await inspect(page, "large");

  const frames = await page.locator("canvas").evaluate(async (canvas: HTMLCanvasElement) => {
    const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
    const fill = pen.fillRect.bind(pen);
    let rectangles = 0;
    pen.fillRect = (...box) => {
      rectangles++;
      fill(...box);
    };
    const measured = [];
    for (const key of "+-".repeat(10) + "+".repeat(10) + "-".repeat(10)) {
      const start = performance.now();
      rectangles = 0;
      canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
      await new Promise(requestAnimationFrame);
      measured.push({ rectangles, ms: performance.now() - start });
    }
    return measured;
  });
  const times = frames.map(({ ms }) => Math.round(ms)).sort((a, b) => a - b);
  console.log(`A zoom reaches the next frame in ${times[times.length / 2]} ms (median), ${times.at(-1)} ms (slowest)`);
  expect(Math.min(...frames.map(({ rectangles }) => rectangles))).toBeGreaterThan(0);
  expect(Math.max(...frames.map(({ rectangles }) => rectangles))).toBeLessThan(10_000);
});

test("the table of tasks holds a page of them", async () => {
  const page = await open(`${url}#/large/stages/0`);
  const tasks = card(page, /^Tasks/);
  await textOf(tasks).toContain("20 of 100,000");
  await page.getByRole("button", { name: "Show more" }).click();
  await expect.poll(() => column(tasks, "Task id")).toHaveLength(120);
  expect(await page.locator("*").count()).toBeLessThan(3000);
});
