import { FlintworkError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Platform } from "../../core/ports.ts";
import type { RunFact } from "../../core/protocol/facts.ts";
import { type Letter, type Notice, SCHEDULER_ID } from "../../core/protocol/letters.ts";
import { encodeMessage, NewerFormatError } from "../../core/protocol/messages.ts";
import { originOf } from "../../core/protocol/retries.ts";
import type { RunRequest } from "../../core/protocol/runs.ts";
import { isBusy, readBookmark } from "../../data/bookmarks/bookmark.ts";
import { DecisionError, deciding, traceOf } from "../../state/journal/decision-error.ts";
import { Journal } from "../../state/journal/journal.ts";
import { objects, partitions, runStream } from "../../state/layout.ts";
import { type Delivery, Mailbox } from "../../state/mailbox.ts";
import { Meter } from "../../state/meter.ts";
import { listKeys } from "../../state/records.ts";
import { sharedStoreOf } from "../../state/shared-store.ts";
import type { SandboxFactory } from "../replay/sandbox.ts";
import { carryOut } from "./carry-out.ts";
import { dueSteps } from "./delayed-steps.ts";
import { type DriverCall, DriverProgram } from "./driver-program.ts";
import { abandonRun, type DriverNews, driverRound, type TurnResult } from "./driver-round.ts";
import { readCarriedWork } from "./restart/read-carried.ts";
import { needsRestart } from "./restart/restart-run.ts";
import { readEarlierRun } from "./retry/earlier-run.ts";
import { runMachine } from "./run-machine.ts";
import type { RunCommand, RunState } from "./run-state.ts";
import { type NextTurn, nextTurn } from "./turns.ts";

/** A second try shows whether a throw repeats. */
const DECISION_TRIES = 2;
/** Each has 64 random bits. */
const SEED_IDS = 4;
const POLL_MS = { first: 10, longest: 250 };

type Decide = typeof driverRound;

/** One run's driver: it reads the news, decides, commits, and gives the program its turns. */
export class RunDriver {
  private readonly meter: Meter;
  private readonly platform: Platform;
  private readonly journal: Journal<RunState, RunFact, RunCommand>;
  private readonly notices: Mailbox<Notice>;
  private readonly program: DriverProgram;

  constructor(
    base: Platform,
    createSandbox: SandboxFactory,
    private readonly runId: string,
  ) {
    this.meter = new Meter(base);
    this.platform = this.meter.platform;
    this.journal = new Journal(this.platform, runStream(runId), runMachine, (commands, state) =>
      carryOut(this.platform, commands, state),
    );
    this.notices = new Mailbox(this.platform, partitions.notices(runId));
    this.program = new DriverProgram(this.platform, createSandbox);
  }

  /** False if another driver has the run. */
  drive(request: RunRequest | undefined, call: DriverCall): Promise<boolean> {
    return this.meter.during(call, async () => {
      let ran = false;
      try {
        ran = await this.session(request, call);
      } finally {
        if (!ran || this.journal.state.ending) this.close();
      }
      // A message that came just before the lease was released woke a driver that could not get the lease. So send
      // another.
      if (ran && (await this.hasMoreToDo())) {
        await this.platform.driverQueue.send(encodeMessage({ type: "WakeDriver", runId: this.runId }));
      }
      return ran;
    });
  }

  close(): void {
    this.program.discard();
  }

  /**
   * A round that throws leaves the state half changed, so each try is a new session that reloads it. All tries happen
   * in this call, because the next call may go to another function that does not know the count.
   */
  private async session(request: RunRequest | undefined, call: DriverCall): Promise<boolean> {
    const { clock, monitor } = this.platform;
    for (let tries = 1; ; tries++) {
      try {
        return await this.journal.session(() => this.work(request, call, driverRound));
      } catch (error) {
        if (!(error instanceof DecisionError)) throw error;
        monitor.log("error", "The driver hit an internal error", { runId: this.runId, error: traceOf(error) });
        this.close();
        // Try again only if there is time for a turn. Otherwise the try might stop before it reaches the bug.
        if (tries < DECISION_TRIES && clock.now() <= call.lastTurnAt) continue;
        const abandon: Decide = (round, news) => void abandonRun(round, news, error.cause);
        return this.journal.session(() => this.work(request, call, abandon));
      }
    }
  }

  private async work(given: RunRequest | undefined, call: DriverCall, decide: Decide): Promise<void> {
    const request = given ?? (this.journal.state.spec ? undefined : await this.postedRequest());
    if (!request && !this.journal.state.spec) return;
    const { clock, table } = this.platform;
    const { program } = this;
    const isNewRetry = request?.retries !== undefined && !this.journal.state.spec;
    const earlier = isNewRetry ? await readEarlierRun(this.platform, request) : undefined;
    const newRun = request && { seed: Array.from({ length: SEED_IDS }, () => clock.uniqueId()).join(""), ...request };
    for (let turnResult: TurnResult; ; ) {
      const { letters, spent } = await this.collect();
      const stored = await this.listIfFetchFailed(letters);
      const busyBookmarks = await this.findBusyBookmarks();
      const restart = needsRestart(this.journal.state) ? await this.readForRestart() : undefined;
      const wasBusy = program.isBusy;
      const stepNews = program.takeStepNews();
      const isInTime = clock.now() <= call.lastTurnAt;
      const { turn, stepIds } = await this.round(decide, {
        request: newRun,
        earlier,
        restart,
        turnResult,
        ...stepNews,
        letters,
        stored,
        busyBookmarks,
        // Keep taking turns while a step runs, since the step may be waiting for a turn's result.
        mayTurn: isInTime || program.isBusy,
        mayStartSteps: isInTime || (program.isBusy && program.hasFullTime(this.journal.state, call)),
      });
      const { state } = this.journal;
      if (state.ending && wasBusy) program.discard();
      for (const stepId of stepIds) program.startStep(state, stepId, call);
      // Once the scheduler has removed the run, keep its letters until the end. Reminders wake the driver only while a
      // letter is there.
      const isUnwatched = state.removal === "confirmed" && state.endedAt === undefined;
      const finished = isUnwatched ? spent.filter(({ sk }) => !sk.startsWith(SCHEDULER_ID)) : spent;
      if (finished.length > 0) await table.delete(finished);

      turnResult = turn && (await program.take(state, turn, call, () => this.mustStop()));
      if (turn) continue;
      if (!program.isBusy) return;
      await this.waitForNews();
    }
  }

  private async round(decide: Decide, news: DriverNews): Promise<{ turn?: NextTurn; stepIds: number[] }> {
    let turn: NextTurn | undefined;
    let stepIds: number[] = [];
    await this.journal.round((round) => {
      turn = deciding(() => decide(round, news));
      stepIds = round.facts.flatMap((fact) => (fact.type === "StepStarted" ? fact.stepId : []));
      if (round.facts.length > 0) round.record({ type: "UsageRecorded", usage: this.meter.take() });
    });
    return { turn, stepIds };
  }

  private async readForRestart(): Promise<DriverNews["restart"]> {
    try {
      return { carried: await readCarriedWork(this.platform, this.journal.state) };
    } catch (error) {
      if (!(error instanceof FlintworkError) || error instanceof NewerFormatError) throw error;
      return { error: { name: "RetryError", message: error.message } };
    }
  }

  /** A busy function receives no messages, so it polls for letters while its steps run. */
  private async waitForNews(): Promise<void> {
    for (let pauseMs = POLL_MS.first; ; pauseMs = Math.min(pauseMs * 1.5, POLL_MS.longest)) {
      await this.program.waitForSteps(pauseMs);
      if (this.program.hasStepNews) return;
      // Ignore a failed poll, since throwing would lose the running steps.
      if ((await this.collect().catch(() => undefined))?.letters.length) return;
    }
  }

  private collect(): Promise<Delivery<Notice>> {
    const { noticesRead } = this.journal.state;
    return this.notices.collect((sender) => (sender === SCHEDULER_ID ? noticesRead : 0));
  }

  /** For when the driver that got `StartRun` has died. */
  private async postedRequest(): Promise<RunRequest | undefined> {
    return noticesIn((await this.collect()).letters).find((notice) => notice.type === "Start")?.run;
  }

  private async hasMoreToDo(): Promise<boolean> {
    const { state } = this.journal;
    if (!state.spec || state.endedAt !== undefined) return false;
    // A run that has asked to be removed is woken by the answer, and if abandoned may not get through `nextTurn`.
    const hasTurn = state.removal !== "requested" && nextTurn(state) !== undefined;
    const hasStep = !state.ending && state.backgroundSteps.size > 0;
    return hasTurn || hasStep || (await this.collect()).letters.length > 0;
  }

  private async mustStop(): Promise<boolean> {
    return noticesIn((await this.collect()).letters).some(
      (notice) => notice.type === "LimitReached" || (notice.type === "Cancel" && notice.target.type === "run"),
    );
  }

  private async findBusyBookmarks(): Promise<Set<string>> {
    const busy = new Set<string>();
    for (const [, { untilFree: name }] of dueSteps(this.journal.state, this.platform.clock.now())) {
      if (name === undefined) continue;
      const shared = sharedStoreOf(this.platform);
      // If this check fails, the step runs and checks for itself, so that the program gets the error.
      const look = readBookmark(shared, name).then((bookmark) => isBusy(shared, bookmark, this.runId));
      if (await look.catch(() => false)) busy.add(name);
    }
    return busy;
  }

  private async listIfFetchFailed(letters: readonly Letter<Notice>[]): Promise<Set<string> | undefined> {
    const failed = noticesIn(letters).some(
      (notice) => notice.type === "TaskSetNews" && notice.ending?.type === "FetchFailed",
    );
    if (!failed) return undefined;
    return new Set(await listKeys(this.platform.blobs, objects.scratch(originOf(known(this.journal.state.spec)).id)));
  }
}

function noticesIn(letters: readonly Letter<Notice>[]): Notice[] {
  return letters.flatMap((letter) => letter.news ?? []);
}
