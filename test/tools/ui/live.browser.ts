// The page over runs that are still going, and over a server that is not.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { program, project } from "../../e2e/harness.ts";
import { card, inspect, newPage, open, serveUi, textOf } from "./browser.ts";

/** Each of its three tasks ends when a file of its number appears. */
const GATED = program(
  `await sc.range(0, 3, 1, 3).foreach(async (n) => {
    console.log("waiting for", n);
    while (!existsSync("gate-" + n)) await new Promise((resolve) => setTimeout(resolve, 50));
  });`,
  'import { existsSync } from "node:fs";',
);

async function gatedRun() {
  const here = project({ "gated.ts": GATED });
  const run = here.start("run", "gated.ts", "--id", "live", "--master", "local[3]");
  const { url, command } = await serveUi(here);
  const page = await open(`${url}#/live`);
  await textOf(page.locator(".node")).toMatch(/running.* 0 \/ 3/);
  return { here, run, url, server: command, page };
}

test("a run appears in an empty list, and is followed to its end without a reload", async () => {
  const here = project({ "gated.ts": GATED });
  const page = await open((await serveUi(here)).url);
  await textOf(page.locator(".empty")).toContain(`No runs yet Run flintwork run PROGRAM in ${here.folder}, and`);
  await inspect(page, "no-runs");

  here.start("run", "gated.ts", "--master", "local[3]");
  await page.getByRole("link", { name: "gated" }).click();
  here.write("gate-1");
  await textOf(page.locator(".node")).toMatch(/running.* 1 \/ 3/);
  await inspect(page, "live");
  await page.getByRole("link", { name: "executors" }).click();
  await textOf(card(page, "Executors")).toMatch(/active [\d.]+ m?s ago/);
  await page.getByRole("link", { name: "logs" }).click();
  await textOf(card(page, "Logs")).toContain("waiting for 2");

  for (const gate of ["gate-0", "gate-2"]) here.write(gate);
  await textOf(page.locator("main")).toMatch(/succeeded.* Tasks 3 \/ 3/);
  expect(await page.getByRole("button", { name: "Cancel run" }).count()).toBe(0);
});

test("cancel asks first, works by keyboard, and ends the run", async () => {
  const { page, run, here } = await gatedRun();
  const button = page.getByRole("button", { name: "Cancel run" });
  await button.press("Enter");
  await inspect(page, "cancel");
  await page.keyboard.press("Escape");
  expect((await here.json("status", "live")).status).toBe("running");

  await button.press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await textOf(page.locator(".heading")).toContain("cancelled");
  await textOf(page.locator(".node")).toContain("cancelled");
  expect((await run.ended).status).toBe(1);
  await inspect(page, "cancelled");
});

test("a page from another server can neither read a run, frame the UI nor cancel", async () => {
  const { url, here } = await gatedRun();
  const cancel = `${new URL(url).origin}/api/runs/live/cancel`;
  const html = `<iframe src="${url}"></iframe><form method="post" action="${cancel}"><button>Send</button></form>`;
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
  await once(site.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => site.close().closeAllConnections());
  const page = await newPage();
  await page.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}`);

  const ask = (address: string, init: RequestInit) =>
    page.evaluate(
      ([to, how]) =>
        fetch(to, how).then(
          () => "answered",
          () => "blocked",
        ),
      [address, init] as const,
    );
  expect(await ask("/", {})).toBe("answered");
  expect(await ask(`${new URL(url).origin}/api/runs/live`, {})).toBe("blocked");
  expect(await ask(cancel, { method: "POST", mode: "no-cors" })).toBe("blocked");
  expect(await page.frames()[1].locator(".brand").count()).toBe(0);
  const [response] = await Promise.all([page.waitForResponse(cancel), page.getByText("Send").click()]);
  expect(response.status()).toBe(403);
  expect((await here.json("status", "live")).status).toBe("running");
});

test("a run whose process was killed is shown as interrupted, with the way to resume it", async () => {
  const { page, run } = await gatedRun();
  run.signalGroup("SIGKILL");
  await textOf(page.locator("main")).toMatch(/interrupted.*flintwork run gated.ts --id live/);
  await textOf(page.locator(".node")).toContain("interrupted");
  await inspect(page, "interrupted");
});

test("when the server stops, the page says so and keeps what it had, and then asks for the new address", async () => {
  const { page, server, here, url } = await gatedRun();
  server.signalGroup("SIGINT");
  await textOf(page.getByRole("alert")).toContain("Is flintwork ui still running?");
  await textOf(page.locator(".node")).toContain("0 / 3");
  await inspect(page, "no-server");

  await server.ended;
  here.write("gate-0");
  const again = here.start("ui", "--port", new URL(url).port);
  await textOf(page.getByRole("alert")).toContain("token");
  await expect.poll(() => again.stdout).toContain("\n");
  await page.goto(`${again.stdout.trim()}#/live`);
  await textOf(page.locator(".node")).toContain("1 / 3");
  expect(await page.getByRole("alert").count()).toBe(0);
});
