// The web page over a deployed stack, in a browser.
import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect, test } from "vitest";
import { project } from "../test/e2e/harness.ts";
import { card, inspect, open, serveUi, textOf } from "../test/tools/ui/browser.ts";
import { TestStack } from "./test-stack.ts";

const stack = new TestStack("page-app");
const master = `aws://${stack.name}`;
const here = project();
let url: string;

beforeAll(async () => {
  await stack.deploy();
  await stack.upload("in/a.txt", "1\n2\n3\n4\n");
  ({ url } = await serveUi(here, "--master", master));
});

afterAll(() => stack.close());

function start(id: string, ...options: string[]) {
  return stack.json([
    "run",
    "holds",
    "--id",
    id,
    "--detach",
    `--arg=folder=s3://${stack.outputs.DataBucket}`,
    ...options,
  ]);
}

async function cancel(page: Page) {
  await page.getByRole("button", { name: "Cancel run" }).click();
  await page.getByRole("button", { name: "Yes, cancel it" }).click();
  await textOf(page.locator("h1 + .status")).toBe("cancelled");
}

test("without its token, the page shows nothing of the stack", async () => {
  const page = await open(new URL(url).origin);
  await textOf(page.getByRole("alert")).toContain("with its token");
  expect(await page.locator("body").innerText()).not.toContain(stack.name);
  await page.goto(url);
  await textOf(page.locator(".empty")).toContain(`flintwork run PROGRAM --master ${master}`);
});

test("a run that waits for a bookmark says so, is cancelled, and is retried with the command that the page gives", async () => {
  await start("holder", "--arg=hold=1");
  const holder = await open(`${url}#/holder`);
  await textOf(holder.locator("main")).toContain("Appended 4 rows");

  await start("waiter");
  const waiter = await open(`${url}#/waiter`);
  await textOf(waiter.locator("main")).toContain("Waiting for run holder to finish with the bookmark inbox.");
  expect(await waiter.getByRole("link", { name: "holder" }).getAttribute("href")).toBe("#/holder/overview");
  await inspect(waiter, "stack-waiting");
  await cancel(waiter);
  await cancel(holder);
  await textOf(holder.locator(".summary")).toContain(`flintwork retry holder --master ${master}`);

  const command = await waiter.locator("pre", { hasText: "flintwork retry" }).innerText();
  expect(await here.json(...command.split(" ").slice(1))).toBe(4);
  await textOf(waiter.locator(".heading")).toContain("retried as waiter.retry1 succeeded");
  await textOf(holder.locator(".notice")).toContain("cannot be retried. Run waiter.retry1 took over its batch");
  await textOf(holder.locator(".summary")).toContain("Run waiter.retry1 removed the 4 rows");
  expect(await holder.locator("main").innerText()).not.toMatch(/flintwork retry|Appended/);
  await inspect(holder, "stack-taken-over");

  await holder.getByRole("link", { name: "All runs" }).click();
  await textOf(card(holder, "3 runs")).toMatch(/waiter .*cancelled retried as waiter.retry1 succeeded/);
});
