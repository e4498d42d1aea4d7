import { expect, test } from "vitest";
import { HomeStore } from "../../../lib/backends/local/home-store.ts";
import { noHoldings } from "../../../lib/core/holdings.ts";
import { systemClock } from "../../../lib/core/system-clock.ts";
import { updateHeld } from "../../../lib/data/bookmarks/bookmark.ts";
import { takeBookmark } from "../../../lib/data/bookmarks/take-bookmark.ts";
import { temporaryFolder } from "../../backends/temporary-folder.ts";

test("a retry that keeps only its look at a bookmark takes the earlier batch over under a new token", async () => {
  const io = { shared: new HomeStore(temporaryFolder()), clock: systemClock };
  const results = [];
  const take = (runId: string, kept = []) => {
    const step = async (_name, _inputs, fn) => results[results.push(kept.shift() ?? (await fn(io))) - 1];
    return takeBookmark({ runId, holdings: noHoldings(), step }, "in", async () => {});
  };
  const first = await take("run");
  const batch = { token: first.hold.token, files: 1, totalFiles: 1 };
  await updateHeld(io, first.hold, (open) => ({ open: { ...open, batch } }));
  const { hold, bookmark } = await take("run.retry1", [results[0]]);
  expect([hold.token === batch.token, bookmark.open?.batch]).toEqual([false, batch]);
});
