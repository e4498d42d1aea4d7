import { describe, expect, test } from "vitest";
import { decodeValue } from "../../../lib/data/codec/values.ts";
import { taskSetRecord } from "../../../lib/engine/driver/task-set-record.ts";
import { Dag } from "./dag.ts";

const ABORTED = { type: "Aborted", error: { name: "JobFailedError", message: "boom" } } as const;

describe("cutting a job into stages", () => {
  test("a shuffle that is reached by two paths has one stage, and parents have lower ids", () => {
    const dag = new Dag();
    const fromW = dag.shuffle(dag.rdd(1));
    const fromX = dag.shuffle(dag.rdd(1, [fromW]));
    const y = dag.rdd(1, [fromW, fromX]);
    dag.runJob(dag.rdd(1, [dag.shuffle(y)]));
    expect(dag.all("JobStarted")[0]?.stages.map(({ parentIds }) => parentIds)).toEqual([[], [0], [0, 1], [2]]);
    for (const id of ["0.0", "1.0", "2.0", "3.0"]) dag.complete(id);
    expect(dag.submitted).toEqual(["0.0: 0", "1.0: 0", "2.0: 0", "3.0: 0"]);
    expect(dag.jobEnds).toEqual({ 0: "ok" });
  });

  test("independent parents run together, and their child waits for both", () => {
    const dag = new Dag();
    dag.runJob(dag.rdd(1, [dag.shuffle(dag.rdd(1)), dag.shuffle(dag.rdd(2))]));
    dag.complete("1.0");
    expect(dag.submitted).toEqual(["0.0: 0", "1.0: 0 1"]);
    dag.complete("0.0");
    expect(dag.submitted.at(-1)).toBe("2.0: 0");
  });

  test("results come back in the order asked for, and a job of no partitions needs no stage", () => {
    const dag = new Dag();
    const rdd = dag.rdd(4);
    dag.runJob(rdd, {}, [3, 1]);
    dag.report("0.0", [1, 3], { type: "Succeeded" });
    dag.runJob(rdd, {}, []);
    expect(dag.state.ready.map(({ results }) => results)).toEqual([[{ key: "0.0/3" }, { key: "0.0/1" }], []]);
    expect(dag.submitted).toEqual(["0.0: 3 1"]);
  });

  test("a job that measures shuffles has no task of its own, and ends once they are all whole", () => {
    const dag = new Dag();
    const first = dag.shuffle(dag.rdd(2));
    const final = dag.rdd(0, [first, dag.shuffle(dag.rdd(1, [first]))]);
    dag.measure(final);
    dag.complete("0.0", (partition) => ({ sizes: [1 + partition, 10] }));
    dag.failFetch("1.0", 0, 1);
    dag.complete("0.1", () => ({ sizes: [2, 20] }));
    expect(dag.jobEnds).toEqual({});
    dag.complete("1.1", () => ({ sizes: [7] }));
    dag.measure(final);
    expect(dag.submitted).toEqual(["0.0: 0 1", "1.0: 0", "0.1: 1", "1.1: 0"]);
    const sizes = new Map([
      [0, { byBucket: [3, 30], byTask: [11, 22] }],
      [1, { byBucket: [7], byTask: [7] }],
    ]);
    expect(dag.state.ready.map(({ results }) => results.map(decodeValue))).toEqual([[sizes], [sizes]]);
  });

  test("active jobs share a map stage, which takes the oldest one's pool", () => {
    const dag = new Dag();
    const rdd = dag.reduced(1, 1);
    dag.runJob(rdd, { pool: "first" });
    dag.runJob(rdd, { pool: "second" });
    dag.complete("0.0");
    expect(dag.taskSets.map(({ id, pool }) => `${id} ${pool}`)).toEqual(["0.0 first", "1.0 first", "2.0 second"]);
  });

  test.each(["shuffled", "joined in place"])("a checkpoint keeps a loop's jobs small, when its state is %s", (how) => {
    const dag = new Dag();
    const outputsGiven: number[] = [];
    let state = dag.rdd(1);
    for (let round = 0; round < 9; round++) {
      const batch = dag.shuffle(dag.rdd(1));
      state = dag.rdd(1, [how === "shuffled" ? dag.shuffle(state) : dag.narrow(state), batch]);
      dag.runJob(dag.rdd(1, [dag.shuffle(state)]));
      let given = 0;
      while (dag.state.jobs.size > 0) {
        const { id, runningAttempt } = [...dag.state.stages.values()].find((each) => each.runningAttempt !== undefined);
        given += taskSetRecord(dag.state, dag.taskSet(`${id}.${runningAttempt}`)).mapOutputs.size;
        dag.complete(`${id}.${runningAttempt}`);
      }
      outputsGiven.push(given);
      if (round % 3 === 2) dag.rdds[state] = { ...dag.rdds[state], dependencies: [] };
    }
    const stages = dag.all("JobStarted").map(({ job }) => job.stageIds.length);
    expect([stages.slice(6), outputsGiven.slice(6)]).toEqual([stages.slice(0, 3), outputsGiven.slice(0, 3)]);
  });

  test("a lineage of 20,000 steps, half of them shuffles, overflows no stack", () => {
    const dag = new Dag();
    let rdd = dag.rdd(1);
    for (let step = 0; step < 20_000; step++) rdd = dag.rdd(1, [step < 10_000 ? dag.narrow(rdd) : dag.shuffle(rdd)]);
    dag.runJob(rdd);
    expect(dag.submitted).toEqual(["0.0: 0"]);
  });
});

describe("lost shuffle output", () => {
  function reducing(maps: number, reducers: number, conf = {}) {
    const dag = new Dag(conf);
    dag.runJob(dag.reduced(maps, reducers));
    dag.complete("0.0");
    return dag;
  }

  test("a later job skips a finished shuffle, and reruns one map of it as attempt 1 if it must", () => {
    const dag = reducing(2, 1);
    dag.complete("1.0");
    dag.runJob(1);
    dag.failFetch("3.0", 0, 0);
    // The rerun sees the program as the first job did.
    expect(taskSetRecord(dag.state, dag.taskSet("2.1")).jobId).toBe(0);
    dag.complete("2.1");
    dag.complete("3.1");
    expect(dag.submitted.slice(2)).toEqual(["3.0: 0", "2.1: 0", "3.1: 0"]);
    expect(dag.jobEnds).toEqual({ 0: "ok", 1: "ok" });
  });

  test("eight failed fetches in one attempt are tallied once", () => {
    const dag = reducing(8, 8);
    for (let reducer = 0; reducer < 8; reducer++) dag.failFetch("1.0", 0, 0);
    dag.complete("0.1");
    dag.complete("1.1");
    expect(dag.all("FetchFailureTallied")).toHaveLength(1);
    expect(dag.jobEnds).toEqual({ 0: "ok" });
  });

  test("a very late failure from an old attempt changes no stage", () => {
    const dag = reducing(2, 2);
    dag.failFetch("1.0", 0, 0);
    dag.complete("0.1");
    dag.failFetch("1.0", 0, 1);
    expect(dag.submitted).toEqual(["0.0: 0 1", "1.0: 0 1", "0.1: 0", "1.1: 0 1"]);
  });

  test("every failed fetch of an attempt has its map run again before the next attempt", () => {
    const dag = reducing(4, 4);
    for (const mapIndex of [0, 1, 2, 3]) dag.failFetch("1.0", 0, mapIndex);
    dag.complete("0.1");
    dag.complete("0.2");
    expect(dag.submitted.slice(2)).toEqual(["0.1: 0", "0.2: 1 2 3", "1.1: 0 1 2 3"]);
  });

  test("cancelling a job whose map stage is running again stops the failed attempt's tasks too", () => {
    const dag = reducing(2, 2);
    dag.failFetch("1.0", 0, 0);
    dag.cancel({ type: "job", jobId: 0 });
    expect(dag.killed).toEqual([0, 1]);
  });

  test("a shuffle that was written before its parent's checkpoint runs again from the lineage that it had", () => {
    const dag = new Dag();
    const a = dag.reduced(1, 1);
    const b = dag.rdd(1, [dag.shuffle(a)]);
    dag.runJob(b);
    for (const id of ["0.0", "1.0", "2.0"]) dag.complete(id);
    dag.rdds[a] = { ...dag.rdds[a], dependencies: [] };
    dag.runJob(b);
    dag.failFetch("5.0", 1, 0, { stored: [] });
    dag.failFetch("4.1", 0, 0);
    for (const id of ["3.1", "4.2", "5.1"]) dag.complete(id);
    expect(dag.jobEnds).toEqual({ 0: "ok", 1: "ok" });
  });

  test("a shuffle that was written between two checkpoints runs again from the first", () => {
    const dag = new Dag();
    const checkpoint = (id: number) => Object.assign(dag.rdds, { [id]: { ...dag.rdds[id], dependencies: [] } });
    const first = dag.reduced(1, 1);
    dag.runJob(first);
    for (const id of ["0.0", "1.0"]) dag.complete(id);
    checkpoint(first);
    const second = dag.rdd(1, [dag.narrow(first), dag.shuffle(dag.rdd(1))]);
    const last = dag.rdd(1, [dag.shuffle(second)]);
    dag.runJob(last);
    for (const id of ["2.0", "3.0", "4.0"]) dag.complete(id);
    checkpoint(second);
    dag.runJob(last);
    dag.failFetch("7.0", 2, 0);
    expect([...taskSetRecord(dag.state, dag.taskSet("6.1")).mapOutputs.keys()]).toEqual([1]);
    dag.failFetch("6.1", 1, 0);
    for (const id of ["5.1", "6.2", "7.1"]) dag.complete(id);
    expect(dag.jobEnds).toEqual({ 0: "ok", 1: "ok", 2: "ok" });
  });

  test("only the missing partitions run again, on both sides", () => {
    const dag = reducing(4, 3);
    dag.failFetch("1.0", 0, 2, { done: [1], stored: ["0.0/1", "0.0/2", "0.0/3"] });
    dag.complete("0.1");
    expect(dag.submitted.slice(2)).toEqual(["0.1: 0 2", "1.1: 0 2"]);
  });

  test("a success from a zombie attempt completes the stage, whose child is submitted once", () => {
    const dag = new Dag();
    dag.runJob(dag.rdd(1, [dag.shuffle(dag.reduced(1, 3))]));
    dag.complete("0.0");
    dag.failFetch("1.0", 0, 0);
    dag.complete("0.1");
    dag.report("1.0", [2]);
    dag.report("1.1", [0, 1], { type: "Succeeded" });
    expect([...(dag.state.shuffles.get(1)?.outputs.values() ?? [])].map(({ key }) => key)).toEqual([
      "1.0/2",
      "1.1/0",
      "1.1/1",
    ]);
    expect(dag.submitted.slice(3)).toEqual(["1.1: 0 1 2", "2.0: 0"]);
  });

  test("map output survives its executor", () => {
    const dag = reducing(2, 1);
    dag.hear({ type: "CacheLost", executorId: "e0" });
    expect(dag.state.shuffles.get(0)?.outputs.size).toBe(2);
    expect(dag.submitted).toHaveLength(2);
  });

  test("four attempts in a row that fail to fetch fail the job", () => {
    const dag = reducing(1, 1);
    for (const attempt of [0, 1, 2]) {
      dag.failFetch(`1.${attempt}`, 0, 0);
      dag.complete(`0.${attempt + 1}`);
    }
    dag.failFetch("1.3", 0, 0);
    expect(dag.jobEnds[0]).toMatch(/failed to fetch its input 4 times in a row, most recently with: gone/);
  });

  test("stage.maxAttempts bounds attempts that are not failures in a row", () => {
    const dag = new Dag({ "stage.maxConsecutiveAttempts": "2", "stage.maxAttempts": "2" });
    const rdd = dag.reduced(1, 1);
    dag.runJob(rdd);
    dag.runJob(rdd);
    dag.complete("0.0");
    dag.failFetch("1.0", 0, 0);
    dag.complete("0.1");
    dag.failFetch("2.0", 0, 0);
    expect(dag.jobEnds).toEqual({ 0: expect.stringContaining("stage.maxAttempts"), 1: expect.any(String) });
  });

  test("a rerun that writes other records fails the job", () => {
    const dag = reducing(2, 2);
    dag.failFetch("1.0", 0, 1);
    dag.complete("0.1", () => ({ checksum: 99 }));
    expect(dag.jobEnds[0]).toMatch(/Stage 0 \(rdd1 at test.ts:1\) is not deterministic/);
  });
});

describe("accumulators", () => {
  const addOne = () => ({ accumulators: new Map([[0, 1]]) });

  test("a partition that succeeds twice is counted once", () => {
    const dag = new Dag();
    dag.runJob(dag.rdd(2));
    dag.report("0.0", [0, 0], undefined, addOne);
    dag.report("0.0", [0], undefined, addOne);
    expect([dag.state.accumulators.get(0), dag.jobEnds]).toEqual([1, {}]);
  });

  test("so is a map task that is run again", () => {
    const dag = new Dag();
    dag.runJob(dag.reduced(2, 1));
    dag.complete("0.0", addOne);
    dag.failFetch("1.0", 0, 0);
    dag.complete("0.1", addOne);
    expect(dag.state.accumulators.get(0)).toBe(2);
  });
});

describe("failing and cancelling", () => {
  /** Job 0 needs map stage 0, and job 1 needs map stages 0 and 2. */
  function twoJobs() {
    const dag = new Dag();
    const shared = dag.shuffle(dag.rdd(1));
    dag.runJob(dag.rdd(1, [shared]), { group: "a" });
    dag.runJob(dag.rdd(1, [shared, dag.shuffle(dag.rdd(1))]), { group: "b", tags: ["slow"] });
    return dag;
  }

  test("a stage that fails takes every job that uses it, and leaves nothing behind", () => {
    const dag = twoJobs();
    dag.report("0.0", [], ABORTED);
    expect(dag.jobEnds).toEqual({ 0: "boom", 1: "boom" });
    expect(dag.killed).toContain(2);
    expect([dag.state.jobs.size, dag.state.stages.size]).toEqual([0, 0]);
  });

  test.each([
    { target: { type: "job", jobId: 1 }, ended: ["1"], killed: [2] },
    { target: { type: "job", jobId: 7 }, ended: [], killed: [] },
    { target: { type: "group", group: "a" }, ended: ["0"], killed: [] },
    { target: { type: "tag", tag: "slow" }, ended: ["1"], killed: [2] },
    { target: { type: "stage", stageId: 0 }, ended: ["0", "1"], killed: [0, 2] },
    { target: { type: "run" }, ended: ["0", "1"], killed: [0, 2] },
  ] as const)("cancelling $target stops only the stages that no other job needs", ({ target, ended, killed }) => {
    const dag = twoJobs();
    dag.cancel(target);
    expect([Object.keys(dag.jobEnds), dag.killed]).toEqual([ended, killed]);
  });

  test("a group can be closed to future jobs", () => {
    const dag = new Dag();
    dag.cancel({ type: "group", group: "a", futureJobs: true });
    dag.runJob(dag.rdd(1), { group: "a" });
    expect([dag.jobEnds, dag.submitted]).toEqual([{ 0: 'Job 0 was cancelled with its group "a".' }, []]);
  });

  test("a job that succeeds kills the tasks that its zombie attempts left running", () => {
    const dag = new Dag();
    dag.runJob(dag.reduced(1, 2));
    dag.complete("0.0");
    dag.failFetch("1.0", 0, 0);
    dag.complete("0.1");
    dag.complete("1.1");
    expect(dag.killed).toContain(1);
  });
});
