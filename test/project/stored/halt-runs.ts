import { runMachine } from "../../../lib/engine/driver/run-machine.ts";
import { schedulerMachine } from "../../../lib/engine/scheduler/scheduler-machine.ts";
import { compact } from "../../../lib/state/journal/compaction.ts";
import { readEntries } from "../../../lib/state/journal/entries.ts";
import { runStream, SCHEDULER_STREAM } from "../../../lib/state/layout.ts";
import { RunStore } from "../../../lib/state/run-store.ts";
import { bundleProgram } from "../../../lib/tools/client/bundle.ts";
import { Stack, type Stored } from "./stack.ts";

const NEVER = new Promise<never>(() => {});
const numbers = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);
const lines = (texts: unknown[]) => `${texts.join("\n")}\n`;

const FILES = {
  "s3://data/text/a.txt": lines(numbers(0, 50)),
  "s3://data/text/b.txt": lines(numbers(50, 60)),
  "s3://data/rows.csv": lines(["n,note", ...numbers(60, 120).map((n) => `${n},"two\nlines"`)]),
  "s3://data/out/_SUCCESS": "",
  ...Object.fromEntries(numbers(0, 8).map((n) => [`s3://data/out/part-0000${n}`, `old ${n}\n`])),
};

/** Runs that today's code has left half done, by the name of their file. */
export async function haltRuns(): Promise<Record<string, Stored>> {
  const shuffle = await midShuffle();
  const runs = { "mid-shuffle": shuffle, snapshots: await withSnapshots(shuffle), "mid-publish": await midPublish() };
  for (const name of AFTER_SAVES) runs[name] = await afterSaves(name);
  return runs;
}

/** A scene of `saving-program.ts`, and how its run stopped: in its last `sc.once`, in a publish, or as it ended. */
const AFTER_SAVES = [
  ...["create.halted", "create.failed", "in-place.halted"],
  ...["append.publishing", "append.failed", "bookmark.halted", "bookmark.failed", "bookmark.ending", "twins.halted"],
];

export async function afterSaves(name: string) {
  const [scene, stop] = name.split(".");
  Object.assign(process.env, { STORED_RUN_TICKET: "first", STORED_RUN_FAILS: stop === "failed" ? "yes" : "" });
  const stack = await submitted({ scene }, "saving-program.ts", { "s3://data/table/part-00000": "1\n2\n" });
  let isHalted = false;
  const halt = () => {
    isHalted = true;
    return NEVER;
  };
  const { table, files } = stack.storage;
  const [move, putIfNewer] = [files.move.bind(files), table.putIfNewer.bind(table)];
  files.move = async (from, to) => {
    const isDue = stop === "publishing" && Buffer.from((await files.get(from)) ?? []).toString() === "101\n";
    return isDue ? halt() : move(from, to);
  };
  table.putIfNewer = async (item) => {
    const isPut = await putIfNewer(item);
    const facts = (await readEntries(stack.storage, runStream("halted"), 1)).flatMap((entry) => entry.facts);
    const isDue = ({ type, name }) =>
      (stop === "halted" && name === "last") || (stop === "ending" && type === "EndingChosen");
    return facts.some(isDue) ? halt() : isPut;
  };
  stack.start(2);
  await stack.until(async () => isHalted || (await new RunStore(stack.storage).summary("halted"))?.endedAt);
  await stack.halt();
  return stack.save();
}

async function submitted(args: Record<string, string>, program = "halted-program.ts", files = {}) {
  const stack = new Stack(Date.now());
  await stack.files.fill({ ...FILES, ...files }, "utf8");
  const store = new RunStore(stack.storage);
  const bundle = await store.putBundle((await bundleProgram(program, "test/project/stored")).code);
  await store.submit({ id: "halted", program, bundle, args, conf: {} });
  return stack;
}

/** The even maps are done and the odd ones are not, for both of the inputs. */
async function midShuffle() {
  const stack = await submitted({});
  stack.start(16, (create) => (host, heapMb) => {
    let sandbox: ReturnType<typeof create> | undefined;
    const started = () => (sandbox ??= create(host, heapMb));
    return {
      turn: (request) => started().turn(request),
      runStep: (request) => started().runStep(request),
      runTask: (request) => (request.task.partition % 2 === 0 ? started().runTask(request) : NEVER),
      interrupt: () => sandbox?.interrupt(),
      close: () => sandbox?.close(),
    };
  });
  await stack.until(async () => {
    const facts = (await readEntries(stack.storage, SCHEDULER_STREAM, 1)).flatMap((entry) => entry.facts);
    const maps = facts.find(({ type }) => type === "TaskSetAdded")?.taskSet.partitions.length;
    return facts.filter(({ type }) => type === "TaskEnded").length === Math.ceil(maps / 2);
  });
  await stack.halt();
  return stack.save();
}

/** The same run, with a snapshot of each journal and its history archived. */
async function withSnapshots(stored: Stored) {
  const stack = await Stack.from(stored);
  for (const [stream, machine] of [
    [runStream("halted"), runMachine],
    [SCHEDULER_STREAM, schedulerMachine],
  ]) {
    const state = machine.initial();
    const entries = await readEntries(stack.storage, stream, 1);
    for (const { facts, at } of entries) for (const fact of facts) machine.apply(state, fact, at);
    await compact(stack.storage, stream, { state, sequence: entries.length });
  }
  await stack.halt();
  return stack.save();
}

/** One part of the old output has been replaced, and the others have not. */
async function midPublish() {
  const stack = await submitted({ save: "yes" });
  const move = stack.files.move.bind(stack.files);
  let moves = 0;
  stack.files.move = (...args) => (++moves === 1 ? move(...args) : NEVER);
  stack.start(2);
  await stack.until(() => moves > 1);
  await stack.halt();
  return stack.save();
}
