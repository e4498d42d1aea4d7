import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { unlessLeft } from "../../../lib/tools/cli/interrupts.ts";

test("a second Ctrl-C leaves a run that will not stop, and says how to finish", async () => {
  const again = new AbortController();
  const waiting = unlessLeft("r", new Promise(() => {}), again.signal);
  again.abort();
  await expect(waiting).rejects.toThrow("Run r has not stopped yet. To finish cancelling it: flintwork cancel r");
});

test("a run that has ended no longer listens for one", async () => {
  const { signal } = new AbortController();
  await unlessLeft("r", Promise.resolve(), signal);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
