import { describe, expect, test } from "vitest";
import { crowd, scenarioOf } from "./scenario.ts";
import { simulate } from "./simulate.ts";
import { Tally } from "./tally.ts";
import { CALL_FAULTS, OTHER_FAULTS } from "./world/faults.ts";

/** The last two are large: 80 executors, and a shuffle in two hops. */
const SEEDS = [...Array.from({ length: 140 }, (_, index) => index + 1), 149, 199];

describe("under injected faults", () => {
  test(`${SEEDS.length} seeds hang no run, change no answer and break no rule`, { timeout: 600_000 }, async () => {
    const tally = new Tally();
    for (const seed of SEEDS) tally.add(seed, await simulate(scenarioOf(seed)));

    expect(tally.failures).toEqual([]);
    expect([...tally.faults.keys()].sort()).toEqual([...CALL_FAULTS, ...OTHER_FAULTS].sort());
    expect([...tally.reached.keys()]).toEqual(
      expect.arrayContaining([
        "a commit race between two of driver",
        "a commit race between two of scheduler",
        "a job on a checkpoint",
        "a mass loss of shuffle objects",
        "a parked run",
        "a run that uploads may join",
        "a slow sc.once",
        "a reminder that woke a driver",
        "a snapshot",
        "a spill",
        "a triggered run",
        "a two-hop shuffle",
        "executors that left to make room",
        "a speculative copy",
        "executor removed (crash)",
        "executor removed (neverStarted)",
        "FetchFailed",
      ]),
    );
  });

  test("a seed replays step for step", async () => {
    const traceOf = async (seed: number) => {
      const lines: string[] = [];
      await simulate(scenarioOf(seed), (line) => lines.push(line));
      return lines;
    };
    for (let seed = 1; seed <= 6; seed++) expect(await traceOf(seed)).toEqual(await traceOf(seed));
  });
});

test("500 runs submitted at once to an account of 10 concurrent functions all succeed", async () => {
  const { cloud, audit, violation } = await simulate(crowd(500));

  expect(violation).toBeUndefined();
  expect([...audit.summaries.values()].filter(({ status }) => status === "succeeded")).toHaveLength(500);
  expect(cloud.account).toMatchObject({ concurrency: 10, peak: 10 });
}, 600_000);
