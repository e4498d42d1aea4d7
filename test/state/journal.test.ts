import { expect, test } from "vitest";
import type { Platform } from "../../lib/core/ports.ts";
import { HistoryReader } from "../../lib/state/journal/history-reader.ts";
import { Journal } from "../../lib/state/journal/journal.ts";
import { runStream } from "../../lib/state/layout.ts";
import { memoryPlatform } from "./memory-platform.ts";

const STREAM = runStream("run");
const HOUR = 3_600_000;

/** A journal whose state is the sum of its facts, and whose commands are words to say. */
function counter(platform: Platform, say: (word: string) => void = () => {}) {
  const machine = {
    initial: () => ({ sum: 0 }),
    apply: (state: { sum: number }, fact: { type: "Added"; amount: number }) => {
      state.sum += fact.amount;
    },
  };
  const journal = new Journal(platform, STREAM, machine, async (words: readonly string[]) => words.forEach(say));
  const round = (amount: number, word?: string) =>
    journal.round((round) => {
      round.record({ type: "Added", amount });
      if (word) round.send(word);
    });
  const add = (amount: number, times = 1, word?: string) =>
    journal.session(async () => {
      for (let time = 0; time < times; time++) await round(amount, word);
    });
  const sum = async () => ((await journal.session(async () => {})) ? journal.state.sum : undefined);
  return { journal, round, add, sum };
}

test("a warm function reads what others have added since", async () => {
  const { platform } = memoryPlatform();
  const [first, second] = [counter(platform), counter(platform)];
  await first.add(1);
  await second.add(10);
  await first.add(100);
  expect([await first.sum(), await second.sum()]).toEqual([111, 111]);
});

test("commands of a function that died after its commit are carried out by the next, and then no more", async () => {
  const { platform } = memoryPlatform();
  const dying = counter(platform, () => {
    throw new Error("died");
  });
  await expect(dying.add(1, 1, "hello")).rejects.toThrow("died");
  const said: string[] = [];
  const heir = counter(platform, (word) => said.push(word));
  expect([await heir.sum(), await heir.sum(), said]).toEqual([1, 1, ["hello"]]);
});

test("the next function goes on from the first command that was not carried out", async () => {
  const { platform } = memoryPlatform();
  const said: string[] = [];
  const speaker = (failing?: string) =>
    new Journal<object, never, string>(platform, STREAM, { initial: () => ({}), apply() {} }, async (...entry) => {
      const [words, , , progress] = entry;
      for (const [index, word] of words.entries()) {
        if (progress.isDone(index) || word === failing) continue;
        said.push(word);
        progress.noteDone(index);
      }
      if (failing) throw new Error("throttled");
    });
  const say = (journal: ReturnType<typeof speaker>, words: string) =>
    journal.session(() => journal.round((round) => [...words].forEach((word) => void round.send(word))));
  await expect(say(speaker("c"), "abcd")).rejects.toThrow("throttled");
  await say(speaker(), "efg");
  expect(said.join("")).toBe("abd" + "cd" + "efg");
});

test("a function that finds the lease held does nothing", async () => {
  const { platform } = memoryPlatform();
  const [holder, other] = [counter(platform), counter(platform)];
  await holder.journal.session(async () => expect(await other.add(5)).toBe(false));
  expect(await other.sum()).toBe(0);
});

test("one that was paused past its lease loses its commit, sends nothing, and forgets what it had decided", async () => {
  const { platform, time } = memoryPlatform();
  const said: string[] = [];
  const [paused, other] = [counter(platform, (word) => said.push(word)), counter(platform)];
  const ran = await paused.journal.session(async () => {
    time.skipped += 60_000;
    await other.add(10);
    await paused.round(1, "stale");
  });
  expect([ran, said, await paused.sum()]).toEqual([false, [], 10]);
});

test("old entries are dropped, a function that slept through that reloads, and history keeps every fact", async () => {
  const { platform, time } = memoryPlatform();
  const [sleeper, busy] = [counter(platform), counter(platform)];
  await sleeper.add(1);
  for (let hour = 0; hour < 3; hour++) {
    await busy.add(1, 600);
    time.skipped += HOUR;
  }
  expect((await platform.table.query(STREAM.entries)).length).toBeLessThan(700);
  await sleeper.add(1);
  expect([await sleeper.sum(), await counter(platform).sum()]).toEqual([1802, 1802]);
  expect(await new HistoryReader(platform, "run").read()).toHaveLength(1802);
});

test("nothing is dropped while a function could still be about to write there", async () => {
  const { platform } = memoryPlatform();
  const busy = counter(platform);
  for (let session = 0; session < 3; session++) await busy.add(1, 600);
  expect(await platform.table.query(STREAM.entries)).toHaveLength(1800);
});
