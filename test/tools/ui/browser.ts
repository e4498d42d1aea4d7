import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { PATIENTLY, type Project, ROOT } from "../../e2e/harness.ts";

let browser: Browser;

beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
});

afterAll(() => browser?.close());

/** Starts `flintwork ui` in a project. */
export async function serveUi(project: Project, ...options: string[]) {
  const command = project.start("ui", ...options);
  await vi.waitFor(() => expect(command.stdout, command.stderr).toMatch(/^http.*\n/), PATIENTLY);
  return { url: command.stdout.trim(), command };
}

export async function newPage(options?: BrowserContextOptions) {
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    locale: "en-US",
    reducedMotion: "reduce",
    ...options,
  });
  page.setDefaultTimeout(PATIENTLY.timeout);
  onTestFinished(() => page.close());
  return page;
}

/** Opens a page of the UI. The test fails if it throws, breaks its content policy or asks another server for anything. */
export async function open(address: string, options?: BrowserContextOptions) {
  const page = await newPage(options);
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load")) problems.push(message.text());
  });
  page.on("request", (request) => request.url().startsWith(new URL(address).origin) || problems.push(request.url()));
  onTestFinished(() => expect(problems).toEqual([]));
  await page.goto(address);
  return page;
}

export function card(page: Page, title: string | RegExp) {
  return page.getByRole("region", { name: title });
}

/** The text of a part of the page, once it is as expected. */
export function textOf(part: Locator) {
  return expect.poll(async () => (await part.innerText()).replace(/\s+/g, " "));
}

/** A table's column, by its heading. */
export async function column(table: Locator, heading: string) {
  await table.locator("th").first().waitFor();
  const index = (await table.locator("th").allInnerTexts()).indexOf(heading);
  return table.locator(`td:nth-child(${index + 1})`).allInnerTexts();
}

/** Checks contrast, labels and width, and leaves a picture in `.screenshots` for a person to look at. */
export async function inspect(page: Page, name: string) {
  await textOf(page.locator("main")).toMatch(/^(?!.*Loading…).+/);
  await page.screenshot({ path: `${ROOT}/.screenshots/${name}.png`, fullPage: true });
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>("axe.run()");
  expect
    .soft(
      violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      name,
    )
    .toEqual([]);
  expect.soft(await page.evaluate("document.documentElement.scrollWidth - innerWidth"), name).toBeLessThanOrEqual(0);
  const cellsOffScreen = await page
    .locator("td")
    .evaluateAll((cells) =>
      cells.filter((cell) => cell.getBoundingClientRect().right > innerWidth).map((cell) => cell.dataset.label),
    );
  expect.soft(cellsOffScreen, name).toEqual([]);
}

/** The share of the timeline's pixels that have one of the theme's colours, such as `failed`. */
export function painted(page: Page, colour: string) {
  return expect.poll(() => shareOf(page, colour));
}

function shareOf(page: Page, colour: string) {
  return page.locator("canvas").evaluate((canvas: HTMLCanvasElement, name) => {
    const wanted = Number.parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).slice(1), 16);
    const { data } = (canvas.getContext("2d") as CanvasRenderingContext2D).getImageData(
      0,
      0,
      canvas.width,
      canvas.height,
    );
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
      if (((data[at] << 16) | (data[at + 1] << 8) | data[at + 2]) === wanted) count++;
    }
    return count / (data.length / 4);
  }, colour);
}
