import type { Outcome } from "../../core/protocol/runs.ts";
import { decodeValue } from "../../data/codec/values.ts";
import { loadPayload } from "../../state/payloads.ts";
import type { DeadEnd } from "./dead-end.ts";
import type { LoadedProgram } from "./loaded-program.ts";
import { diverged, Replay, type ReplayPlace } from "./replay.ts";
import type { SandboxHost } from "./sandbox.ts";
import { differenceBetween, type TopLevelVariable } from "./top-level-random.ts";

export type ReplayHost = Pick<SandboxHost, "blobs" | "run">;

/** A loop needs the current job, and now and then the one that filled a cache or wrote a shuffle. */
const KEPT = 3;
const KEPT_HELD = 2;

/** A thread's suspended replays. A replay can only move forward, so looking at an earlier point may need a new one. */
export class Replays {
  /** Least recently used first. */
  private kept: Replay[] = [];
  /** Those whose body is held, by view, least recently used first. */
  private held: { readonly view: number; readonly replay: Replay }[] = [];
  /** While it makes one of those, what the body does has been done before. */
  isLookingBack = false;
  startedCount = 0;
  private lastLookBack: Promise<unknown> = Promise.resolve();
  private readonly lookBackErrors = new Set<unknown>();
  private readonly inUse = new Set<Replay>();

  constructor(
    private readonly host: ReplayHost,
    readonly program: LoadedProgram,
    private readonly place: Omit<ReplayPlace, "heldAt" | "load">,
  ) {}

  /** A replay that has been given the first `position` outcomes. It stays there until `release`. */
  async at(position: number): Promise<Replay> {
    const replay = await this.takeFurthest(
      this.kept.filter((each) => this.canReach(each, position)),
      position,
    );
    replay.takeRequests();
    this.kept.push(replay);
    this.inUse.add(replay);
    return replay;
  }

  /** A new replay, which has run until it first blocked. */
  async started(): Promise<Replay> {
    const replay = this.made();
    await replay.start();
    this.kept.push(replay);
    return replay;
  }

  /** The replay that continues in place of one that hit a conflict. Any other replay is returned unchanged. */
  async pastDeadEnd(replay: Replay): Promise<Replay> {
    const { deadEnd } = replay;
    if (!deadEnd) return replay;
    const [isKept, wasLookingBack] = [this.kept.includes(replay), this.isLookingBack];
    this.forget(replay);
    const commitOf = ({ after }: DeadEnd): number => after?.position ?? 0;
    const all = [...replay.passed.filter((each) => commitOf(each) < commitOf(deadEnd)), deadEnd];
    const next = this.made();
    try {
      this.isLookingBack = true;
      for (const each of all) {
        if (each.after && each === all[0]) await next.start();
        await advance(this.host, next, commitOf(each) - 1);
        if (each === deadEnd) this.isLookingBack = wasLookingBack;
        await next.passOver(each, each === deadEnd ? replay.takeRequests() : []);
      }
    } finally {
      this.isLookingBack = wasLookingBack;
    }
    if (isKept) this.kept.push(next);
    return next;
  }

  /** Fails a replay if a random value that a package drew while loading has ended up in one of the user's variables. */
  async checkTopLevel(replay: Replay): Promise<void> {
    const { topLevelVariables } = this.program;
    if (!replay.hasPackageDrawn || !topLevelVariables) return;
    const loads: TopLevelVariable[][] = [];
    const program = { ...this.program, instantiate: () => loads.push(topLevelVariables()) };
    // Each has a replay of its own, for the same clock and `Math.random`. With no program to run, it ends at once.
    const load = (): Promise<void> => new Replay(program, { ...this.place, heldAt: diverged, load: diverged }).start();
    this.isLookingBack = true;
    await load().then(load);
    this.isLookingBack = false;
    const difference = differenceBetween(loads[0] ?? [], loads[1] ?? []);
    if (difference) replay.fail(difference);
  }

  release(): void {
    this.inUse.clear();
    this.kept = this.kept.slice(-KEPT);
    this.held = this.held.slice(-KEPT_HELD);
  }

  /** Whether the error came from making a held replay, such as a storage fault, and not from the program's function. */
  metLookingBack(error: unknown): boolean {
    return this.lookBackErrors.delete(error);
  }

  /** Calls are queued, because a task may read several partitions at once and each one asks. */
  private heldAt(view: number, guide: Replay): Promise<Replay> {
    const found = this.lastLookBack.then(async () => {
      this.isLookingBack = true;
      try {
        return await this.lookBack(view, guide);
      } catch (error) {
        this.lookBackErrors.add(error);
        throw error;
      } finally {
        this.isLookingBack = false;
      }
    });
    this.lastLookBack = found.catch(() => {});
    return found;
  }

  private async lookBack(view: number, guide: Replay): Promise<Replay> {
    const known = this.held.find(
      ({ view: heldAt, replay }) => heldAt === view && replay.views.isHeld && this.canReach(replay, guide.position),
    );
    this.held = this.held.filter((each) => each !== known);
    const replay = known?.replay ?? (await this.spare(view));
    replay.hold(guide);
    await advance(this.host, replay, guide.position);
    replay.takeRequests();
    this.held.push({ view, replay });
    this.inUse.add(replay);
    return replay;
  }

  /** A replay at `position` that nothing else has. */
  private async spare(position: number): Promise<Replay> {
    const usable = this.kept.filter((each) => each.position <= position && !this.inUse.has(each));
    return this.takeFurthest(usable, position);
  }

  /** One that fails on the way is not kept. */
  private async takeFurthest(usable: Replay[], position: number): Promise<Replay> {
    let replay = usable.sort((a, b) => b.position - a.position)[0] ?? (await this.started());
    this.forget(replay);
    for (const outcome of replay.position < position ? await this.host.run.outcomes(replay.position, position) : []) {
      await give(this.host, replay, outcome);
      if (replay.deadEnd) replay = await this.pastDeadEnd(replay);
    }
    return replay;
  }

  private made(): Replay {
    this.startedCount++;
    return new Replay(this.program, {
      ...this.place,
      heldAt: (view, guide) => this.heldAt(view, guide),
      load: async (payload) => decodeValue(await loadPayload(this.host.blobs, payload)),
    });
  }

  private canReach(replay: Replay, position: number): boolean {
    return replay.position === position || (replay.position < position && !this.inUse.has(replay));
  }

  private forget(replay: Replay): void {
    this.kept = this.kept.filter((each) => each !== replay);
  }
}

/** Gives a replay the recorded outcomes that it lacks, up to `position`. */
export async function advance(host: ReplayHost, replay: Replay, position: number): Promise<void> {
  if (replay.position >= position) return;
  for (const outcome of await host.run.outcomes(replay.position, position)) await give(host, replay, outcome);
}

/**
 * Advances a replay by one outcome, if one is recorded. A held body resumes, and first gets the outcomes that it
 * missed.
 */
export async function moveOn(host: ReplayHost, replay: Replay): Promise<boolean> {
  if (replay.deadEnd) return false;
  if (replay.views.isHeld) return replay.letGo().then(() => true);
  const index = replay.missed.findIndex(({ request }) => replay.awaits(request));
  const { position, guide } = replay;
  // To ask for an outcome that is not there yet is an error.
  const [outcome] =
    index < 0 ? await host.run.outcomes(position, position + 1).catch(() => []) : replay.missed.splice(index, 1);
  if (!outcome) return false;
  if (index >= 0) replay.position--;
  else if (guide) await advance(host, guide, position + 1);
  await give(host, replay, outcome);
  return true;
}

async function give(host: ReplayHost, replay: Replay, outcome: Outcome): Promise<void> {
  const { request, result } = outcome;
  if (replay.sections.passesOver(outcome)) {
    replay.position++;
    return;
  }
  if (replay.guide && !replay.awaits(request)) {
    replay.missed.push(outcome);
    replay.position++;
    return;
  }
  const value = "value" in result ? decodeValue(await loadPayload(host.blobs, result.value)) : undefined;
  // Each job's request holds its whole lineage, so a long loop's must not pile up.
  replay.takeRequests();
  await replay.deliver(outcome, value);
}
