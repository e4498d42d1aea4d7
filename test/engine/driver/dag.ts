import { expect } from "vitest";
import type { RunFact } from "../../../lib/core/protocol/facts.ts";
import type { CancelTarget, Dependency, JobProperties, RddInfo } from "../../../lib/core/protocol/graph.ts";
import { type Notice, SCHEDULER_ID } from "../../../lib/core/protocol/letters.ts";
import type { TaskSetEnding, TaskSuccess } from "../../../lib/core/protocol/tasks.ts";
import { type DriverNews, driverRound } from "../../../lib/engine/driver/driver-round.ts";
import { runMachine } from "../../../lib/engine/driver/run-machine.ts";
import type { RunCommand, RunRound } from "../../../lib/engine/driver/run-state.ts";
import type { ProgramRequest, Turn } from "../../../lib/engine/replay/sandbox.ts";
import { Round } from "../../../lib/state/journal/round.ts";
import { decodeRecord, encodeRecord } from "../../../lib/state/record-format.ts";
import { validate } from "./invariants.ts";

type Extra = Partial<TaskSuccess> & { checksum?: number; sizes?: number[] };

/** The driver's decisions, with the test playing the program and the scheduler. */
export class Dag {
  readonly state = runMachine.initial();
  readonly facts: RunFact[] = [];
  readonly commands: RunCommand[] = [];
  readonly rdds: RddInfo[] = [];
  private readonly replayed = runMachine.initial();
  private shuffles = 0;
  private jobs = 0;
  private letters = 0;

  constructor(conf: Record<string, string> = {}) {
    this.round({ request: { id: "run", program: "test.ts", bundle: "hash", args: {}, conf } });
    this.hear({ type: "Admitted" });
  }

  rdd(numPartitions: number, dependencies: Dependency[] = [], more: Partial<RddInfo> = {}) {
    const id = this.rdds.length;
    this.rdds.push({
      id,
      name: `rdd${id}`,
      callSite: "test.ts:1",
      numPartitions,
      dependencies,
      persisted: false,
      ...more,
    });
    return id;
  }

  narrow(rddId: number, parents?: number[][]): Dependency {
    return { type: "narrow", rddId, parents };
  }

  shuffle(rddId: number): Dependency {
    return { type: "shuffle", rddId, shuffleId: this.shuffles++ };
  }

  /** `maps` partitions shuffled into `reducers`. */
  reduced(maps: number, reducers: number) {
    return this.rdd(reducers, [this.shuffle(this.rdd(maps))]);
  }

  runJob(finalRddId: number, properties: JobProperties = {}, only?: number[]) {
    const partitions = only ?? [...Array(this.rdds[finalRddId]?.numPartitions).keys()];
    const graph = { name: "collect", callSite: "test.ts:2", rdds: [...this.rdds], finalRddId, partitions, properties };
    this.ask({ type: "job", id: this.jobs++, graph, fingerprint: "print" });
  }

  measure(finalRddId: number) {
    const graph = { name: "collect", callSite: "test.ts:2", rdds: [...this.rdds], finalRddId, partitions: [] };
    this.ask({
      type: "job",
      id: this.jobs++,
      graph: { ...graph, properties: {}, measures: true },
      fingerprint: "print",
    });
  }

  ask(...requests: ProgramRequest[]) {
    this.turn({ requests });
  }

  turn(turn: Partial<Turn>) {
    this.round({ turnResult: { turn: { requests: [], fingerprint: "print", logs: [], ...turn } } });
  }

  cancel(target: CancelTarget) {
    this.hear({ type: "Cancel", target });
  }

  /** Every task of the set succeeds. Partition `p` runs on executor `eP` of host `hP`. */
  complete(id: string, extra: (partition: number) => Extra = () => ({})) {
    this.report(id, this.taskSet(id).partitions, { type: "Succeeded" }, extra);
  }

  report(id: string, partitions: readonly number[], ending?: TaskSetEnding, extra = (_: number): Extra => ({})) {
    this.hear(this.news(id, partitions, ending, extra));
  }

  /** The set could not read the map's output as it is registered now. */
  failFetch(
    id: string,
    shuffleId: number,
    mapIndex: number,
    { done = [] as number[], stored = undefined as string[] | undefined } = {},
  ) {
    const key = this.state.shuffles.get(shuffleId)?.outputs.get(mapIndex)?.key;
    const notice = this.news(id, done, { type: "FetchFailed", shuffleId, mapIndex, key, message: "gone" }, () => ({}));
    this.hear(notice, stored && new Set(stored));
  }

  hear(notice: Notice, stored?: Set<string>) {
    this.round({ letters: [{ sender: SCHEDULER_ID, number: ++this.letters, news: [notice] }], stored });
  }

  round(news: Partial<DriverNews> = {}) {
    const round: RunRound = new Round(runMachine, this.state, 1000);
    const turn = driverRound(round, { mayTurn: false, ...news });
    this.facts.push(...round.facts);
    this.commands.push(...round.commands);
    for (const fact of decodeRecord<RunFact[]>(encodeRecord(round.facts))) runMachine.apply(this.replayed, fact, 1000);
    validate(this.state, this.facts, this.commands);
    expect(encodeRecord(this.replayed), "a cold driver's state").toEqual(encodeRecord(this.state));
    return turn;
  }

  all<Type extends RunFact["type"]>(type: Type) {
    return this.facts.filter((fact): fact is Extract<RunFact, { type: Type }> => fact.type === type);
  }

  get submissions() {
    return this.commands.flatMap((command) => (command.type === "Submit" ? [command.submission] : []));
  }

  get taskSets() {
    return this.submissions.flatMap((each) => (each.type === "SubmitTaskSet" ? [each.taskSet] : []));
  }

  /** Every set so far, as `stage.attempt: partitions`. */
  get submitted() {
    return this.taskSets.map(({ id, partitions }) => `${id}: ${partitions.join(" ")}`);
  }

  get killed() {
    return this.submissions.flatMap((each) => (each.type === "KillStage" ? [each.stageId] : []));
  }

  /** How each job has ended: its error's message, or "ok". */
  get jobEnds() {
    return Object.fromEntries(this.all("JobEnded").map(({ jobId, error }) => [jobId, error?.message ?? "ok"]));
  }

  taskSet(id: string) {
    const taskSet = this.taskSets.find((each) => each.id === id);
    if (!taskSet) throw new Error(`Task set ${id} has not been submitted`);
    return taskSet;
  }

  private news(
    id: string,
    partitions: readonly number[],
    ending: TaskSetEnding | undefined,
    extra: (partition: number) => Extra,
  ): Notice {
    const { stageId, attempt } = this.taskSet(id);
    const isMap = this.state.stages.get(stageId)?.shuffleId !== undefined;
    const successes = partitions.map((partition): TaskSuccess => {
      const { checksum = partition, sizes = [1], ...rest } = extra(partition);
      const value = isMap
        ? ({ type: "map", key: `${id}/${partition}`, sizes, checksum } as const)
        : ({ type: "result", payload: { key: `${id}/${partition}` } } as const);
      return { partition, executorId: `e${partition}`, host: `h${partition}`, value, ...rest };
    });
    return { type: "TaskSetNews", stageId, attempt, successes, ending };
  }
}
