import { afterEach, describe, expect, test, vi } from "vitest";
import * as dagScheduler from "../../lib/engine/driver/dag-scheduler.ts";
import * as planStages from "../../lib/engine/driver/plan-stages.ts";
import { runMachine } from "../../lib/engine/driver/run-machine.ts";
import * as taskSetRecord from "../../lib/engine/driver/task-set-record.ts";
import * as turns from "../../lib/engine/driver/turns.ts";
import * as allocation from "../../lib/engine/scheduler/allocation.ts";
import * as pools from "../../lib/engine/scheduler/pools.ts";
import { schedulerMachine } from "../../lib/engine/scheduler/scheduler-machine.ts";
import * as taskSetManager from "../../lib/engine/scheduler/task-set-manager.ts";
import { ControlPlane, oneJob } from "./control-plane.ts";

afterEach(() => vi.restoreAllMocks());

/** Makes a function throw, after it has done its work, whenever `when` holds for its arguments. */
function plant(owner, name: string, when: (...args) => unknown) {
  const original = owner[name];
  vi.spyOn(owner, name).mockImplementation((...args) => {
    const strikes = when(...args);
    const result = original(...args);
    if (strikes) throw new TypeError("planted");
    return result;
  });
}

const isBad = (runId?: string) => runId?.startsWith("bad");
const schedulerFact = (type: string) => () =>
  plant(schedulerMachine, "apply", (_, fact) => fact.type === type && isBad(fact.runId));
const driverFact = (type: string) => () =>
  plant(runMachine, "apply", (state, fact) => fact.type === type && isBad(state.spec?.id));
const inDriver = (owner, name: string) => () => plant(owner, name, (first) => isBad((first.state ?? first).spec?.id));

/** Spoils a list that only the building of an assignment reads. */
function plantInAssignments() {
  const { apply } = schedulerMachine;
  vi.spyOn(schedulerMachine, "apply").mockImplementation((state, fact, at) => {
    apply(state, fact, at);
    if (fact.type === "TaskLaunched" && isBad(fact.runId)) state.runs.get(fact.runId).unpersisted = { length: 0 };
  });
}

const SCHEDULER_BUGS: [string, () => void, string?][] = [
  ["queueing a run", schedulerFact("RunQueued")],
  ["admitting it", schedulerFact("RunAdmitted")],
  ["adding a task set", schedulerFact("TaskSetAdded")],
  [
    "requesting an executor",
    () => plant(schedulerMachine, "apply", (_, f) => /^Executor(Req|Bound)/.test(f.type) && isBad(f.runId)),
  ],
  ["applying a launch", schedulerFact("TaskLaunched")],
  ["applying a task's end", schedulerFact("TaskEnded")],
  ["waking the driver", schedulerFact("DriverRung")],
  ["billing", schedulerFact("UsageRecorded")],
  ["choosing the next set", () => plant(pools, "nextTaskSet", (run) => isBad(run.id))],
  ["speculation", () => plant(taskSetManager, "checkSpeculatableTasks", (_, run) => isBad(run.id))],
  [
    "a decision about all runs",
    () => plant(allocation, "allocateExecutors", ({ state }) => [...state.runs.keys()].some(isBad)),
  ],
  ["building an assignment", plantInAssignments, "unpersisted.slice is not a function"],
];

const DRIVER_BUGS: [string, () => void][] = [
  ["every round", inDriver(dagScheduler, "advanceJobs")],
  ["hearing of admission", driverFact("RunStarted")],
  ["choosing the next turn", inDriver(turns, "nextTurn")],
  ["ending a turn", inDriver(turns, "endTurn")],
  ["planning stages", inDriver(planStages, "planStages")],
  ["building a task set's record", inDriver(taskSetRecord, "taskSetRecord")],
  ["applying successes", driverFact("TasksSucceeded")],
  ["ending a job, which failing a run does too", driverFact("JobEnded")],
];

describe.each([
  ["warm", false],
  ["cold each time", true],
])("with functions that are %s", (_, cold) => {
  async function expectOnlyBadRunsToFail(message: string, plane = new ControlPlane(cold)) {
    const failed = expect.stringMatching(new RegExp(`^failed: .*${message}$`));
    const endings = await plane.play("a", "bad-1", "b", "bad-2", "c");
    expect(endings).toEqual({ a: "succeeded", "bad-1": failed, b: "succeeded", "bad-2": failed, c: "succeeded" });
    expect(await plane.heldByScheduler()).toEqual([]);
  }

  test.each(SCHEDULER_BUGS)("a scheduler's bug in %s fails only the runs that meet it", async (_, plantBug, cause) => {
    plantBug();
    await expectOnlyBadRunsToFail(`bug in Flintwork's scheduler: ${cause ?? "planted"}`);
  });

  test.each(DRIVER_BUGS)("a driver's bug in %s fails its run, and frees its place", async (_, plantBug) => {
    plantBug();
    await expectOnlyBadRunsToFail("bug in Flintwork's driver: planted");
  });

  test("a throw from every turn fails the run with the cause", async () => {
    const plane = new ControlPlane(cold);
    plane.program = (runId, request) => {
      if (isBad(runId)) throw new TypeError("planted");
      return oneJob(request);
    };
    await expectOnlyBadRunsToFail("most recently with: planted", plane);
  });

  test("a bug in halting a run that has its answer loses neither the answer nor the run's place", async () => {
    schedulerFact("RunHalted")();
    const plane = new ControlPlane(cold);
    expect(await plane.play("a", "bad")).toEqual({ a: "succeeded", bad: "succeeded" });
    expect(await plane.heldByScheduler()).toEqual([]);
  });

  test("a run that the scheduler drops in mid-publish goes on publishing, over many calls, and then ends", async () => {
    const plane = new ControlPlane(cold);
    plane.conf = { "run.timeout": "30s" };
    const published: number[] = [];
    plane.program = (_, { settle, position, now, accumulators }) => {
      // Longer than one call of the driver keeps going.
      plane.memory.time.skipped += 25_000;
      if (settle) published.push(position);
      const outcome = settle && { request: settle.request, at: now, result: { value: Uint8Array.of() }, accumulators };
      const id = published.length;
      return {
        outcome,
        fingerprint: "print",
        logs: [],
        requests: [{ type: "step", id, name: "move", atomic: id < 6 }],
      };
    };
    expect(await plane.play("a")).toEqual({
      a: "failed: The run went past run.timeout (30s). Raise that setting if the run needs more.",
    });
    expect(published).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test("a throw that does not repeat fails nothing", async () => {
    const left = new Set(["TaskLaunched", "TasksSucceeded"]);
    for (const machine of [schedulerMachine, runMachine]) plant(machine, "apply", (_, fact) => left.delete(fact.type));
    expect(await new ControlPlane(cold).play("a", "b")).toEqual({ a: "succeeded", b: "succeeded" });
    expect(left.size).toBe(0);
  });

  test("writes that fail several times in a row are only tried again", async () => {
    const plane = new ControlPlane(cold);
    const { table } = plane.platform;
    const putIfNewer = table.putIfNewer.bind(table);
    const faults = new Map<string, number>();
    vi.spyOn(table, "putIfNewer").mockImplementation(async (item) => {
      // The second entry of each journal.
      if (Number(item.sk) !== 2 || faults.get(item.pk) === 4) return putIfNewer(item);
      faults.set(item.pk, (faults.get(item.pk) ?? 0) + 1);
      throw new TypeError("fetch failed");
    });
    expect(await plane.play("a", "b")).toEqual({ a: "succeeded", b: "succeeded" });
    expect([...faults.values()]).toEqual([4, 4, 4]);
  });
});
