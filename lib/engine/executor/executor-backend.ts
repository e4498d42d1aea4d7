import { Alarm } from "../../core/alarm.ts";
import { backoffMs } from "../../core/backoff.ts";
import { DEFAULT_CONF } from "../../core/conf/parse-conf.ts";
import type { Conf } from "../../core/conf/settings.ts";
import { messageOf } from "../../core/errors.ts";
import type { ItemKey, Platform } from "../../core/ports.ts";
import type { Assignment, Heartbeat, Report } from "../../core/protocol/letters.ts";
import { NewerFormatError } from "../../core/protocol/messages.ts";
import { items } from "../../state/layout.ts";
import { Meter } from "../../state/meter.ts";
import { patientTable } from "../../state/patient-table.ts";
import { Records } from "../../state/records.ts";
import { RunStore } from "../../state/run-store.ts";
import type { SandboxFactory } from "../replay/sandbox.ts";
import type { ExecutorEnvironment } from "./environment.ts";
import { Pace } from "./pace.ts";
import { Reporter } from "./reporter.ts";
import { OLDER, OUTDATED, RunTasks } from "./run-tasks.ts";
import { schedulerFallsSilent } from "./scheduler-watch.ts";

/** The share of its life after which an executor starts no more tasks. */
const DRAIN_AFTER = 0.75;
const MOST_CLOSING_MS = 5000;
/** How long a call may be throttled before the executor gives up, in multiples of `network.timeout`. */
const THROTTLED_FOR = { idle: 2, busy: 15 };
/** Keeps a heartbeat under 1 KB. */
const TASKS_IN_A_BEAT = 16;

export interface Identity {
  readonly executorId: string;
  readonly shard: number;
  readonly standalone: boolean;
}

/**
 * One executor's life: it registers, beats, runs the tasks in its assignment, reports how they end, and leaves.
 * It decides nothing: the scheduler chooses its tasks, and judges their failures. Tasks run on other threads.
 *
 * - A task throws, runs out of memory or exits: that attempt is reported as failed, and its thread is replaced.
 * - The table cannot be reached: calls are repeated, and after `executor.heartbeat.maxFailures` it stops silently.
 * - The table throttles it: it waits, ever longer. If that goes on it stops silently, and soon if it has no task.
 * - It dies: the scheduler misses its heartbeats and gives its tasks to others. Only its cache is lost.
 * - It has been declared lost but lives: its reports are ignored, and its assignment tells it to go.
 * - Its deadline nears: it hands back the tasks that have not begun, and at last cuts off those that have.
 * - It has nothing to do, and the scheduler has stopped running: it leaves, in case it holds the place that that needs.
 * - It meets a record from a later release: it gives up its tasks, at no cost to their retries, and leaves.
 * - One launch starts two functions: the first heartbeat claims the id, and the loser leaves.
 */
export class ExecutorBackend {
  private readonly meter: Meter;
  private readonly platform: Platform;
  private readonly records: Records;
  private readonly reporter: Reporter;
  private readonly pace: Pace;
  private readonly heartbeatKey: ItemKey;
  private readonly writer: string;
  private readonly stopped = new AbortController();
  /** Aborted, with the message to give, once it has met a record that only a later release can read. */
  private readonly outdated = new AbortController();
  private readonly makingRoom = new AbortController();
  private readonly alarms = { poll: new Alarm(), beat: new Alarm() };
  private tasks: RunTasks | undefined;
  private assignmentVersion = -1;
  private beats = 0;
  private beatWaitMs = 0;
  private draining = false;
  private dismissed = false;
  private fault: string | undefined;

  constructor(
    base: Platform,
    private readonly createSandbox: SandboxFactory,
    private readonly identity: Identity,
    private readonly environment: ExecutorEnvironment,
  ) {
    // Its tasks read through this too, so a throttle is never their failure.
    const table = patientTable(base, {
      pauseMs: (tries, luck) => this.pace.throttledMs(this.conf, tries, luck),
      goesOn: (refusedForMs, error) => this.outlastsThrottle(refusedForMs, error),
      signal: this.stopped.signal,
    });
    this.meter = new Meter({ ...base, table });
    this.platform = this.meter.platform;
    this.records = new Records(this.platform);
    this.heartbeatKey = items.heartbeat(identity.shard, identity.executorId);
    this.writer = base.clock.uniqueId();
    this.pace = new Pace(base);
    this.reporter = new Reporter(this.platform, identity, {
      lingerMs: () => this.pace.lingerMs(this.tasks?.hasQueue ?? false),
      mustRing: () => this.pace.ringsForRefill || (this.tasks?.hasIdleSlot ?? true),
      attachments: () => this.attachments(),
      persist: (call) => this.persist(call),
    });
  }

  /** `fault` is why it gave up, if it did, and `outdated` why it left the work to another executor. */
  async run(): Promise<{ readonly fault?: string; readonly outdated?: string }> {
    const startedAt = this.platform.clock.now();
    // The first beat claims the id, in case one launch has started two functions.
    await this.persist(() => this.beat());
    if (!this.isStopped) await this.persist(() => this.poll());
    // Before it has registered, any assignment must be a dismissal, even one that it cannot read.
    if (this.outdated.signal.aborted) this.dismiss();
    if (!this.isStopped) {
      const { host, rack, cores, memoryMb, deadline = Infinity } = this.environment;
      const info = { host, rack, cores, memoryMb, deadline, standalone: this.identity.standalone };
      this.reporter.add({ type: "Register", info }, true);
      await Promise.all([
        this.keepBeating(),
        this.keepPolling(),
        this.leaveInTime(startedAt, deadline),
        this.watchScheduler(),
      ]);
    }

    await this.tasks?.close();
    const isLeaving = !this.dismissed && this.draining && this.fault === undefined;
    if (isLeaving)
      this.reporter.add({ type: "Leave", ...(this.makingRoom.signal.aborted && { toMakeRoom: true }) }, true);
    await (isLeaving ? this.reporter.flush() : this.reporter.abandon());
    // The scheduler has deleted the heartbeat, but a last beat may have written it again.
    if (this.dismissed) await this.platform.table.delete([this.heartbeatKey]).catch(() => {});
    return { fault: this.fault, outdated: this.outdated.signal.reason };
  }

  private get conf(): Conf {
    return this.tasks?.conf ?? DEFAULT_CONF;
  }

  private get isStopped(): boolean {
    return this.stopped.signal.aborted;
  }

  private dismiss(): void {
    this.dismissed = true;
    this.stop();
  }

  private stop(): void {
    this.stopped.abort();
    this.alarms.poll.ring();
    this.alarms.beat.ring();
  }

  /**
   * Retries a call, and gives up the executor if it keeps failing. One that could send heartbeats but not read or
   * report would look alive, and hold its tasks for ever.
   */
  private async persist(call: () => Promise<unknown>): Promise<boolean> {
    for (let failures = 1; this.fault === undefined && !this.dismissed; failures++) {
      try {
        await call();
        return true;
      } catch (error) {
        if (error instanceof NewerFormatError) {
          this.outdated.abort(`${OLDER} ${error.message}`);
          return false;
        }
        if (this.fault !== undefined) break;
        if (failures >= this.conf["executor.heartbeat.maxFailures"]) this.giveUp(messageOf(error));
        else
          await this.platform.clock.sleep(
            backoffMs(failures, { first: 50, longest: this.conf["executor.heartbeatInterval"] }),
          );
      }
    }
    return false;
  }

  /** An idle executor that cannot be heard is billed for nothing, and keeps others from being heard. */
  private outlastsThrottle(refusedForMs: number, error: unknown): boolean {
    if (this.isStopped) return false;
    const hasWork = this.tasks && (!this.tasks.isIdle || this.reporter.hasNews);
    // Nothing would start a worker again.
    const timeouts = hasWork || this.identity.standalone ? THROTTLED_FOR.busy : THROTTLED_FOR.idle;
    if (refusedForMs > timeouts * this.conf["network.timeout"]) this.giveUp(messageOf(error));
    return !this.isStopped;
  }

  private giveUp(fault: string): void {
    this.fault = fault;
    const fields = { executorId: this.identity.executorId, ...(this.tasks && { runId: this.tasks.runId }) };
    this.platform.monitor.log("error", "An executor gave up", { ...fields, error: fault });
    this.stop();
  }

  private async keepBeating(): Promise<void> {
    // Send a heartbeat when memory grows. Memory can run out between two, and the last one is the only clue to why the
    // executor died.
    let hasGrown = false;
    const onGrowth = (): void => {
      hasGrown = true;
      this.alarms.beat.ring();
    };
    this.environment.watchMemory?.(this.environment.memoryMb, onGrowth, this.stopped.signal);
    while (!this.isStopped) {
      this.beatWaitMs = this.pace.beatMs(this.conf);
      if (!hasGrown) await this.platform.clock.sleep(this.beatWaitMs, this.alarms.beat.arm());
      hasGrown = false;
      if (!this.isStopped) await this.persist(() => this.beat());
      void this.tasks?.logs.flush();
    }
  }

  private async beat(): Promise<void> {
    const heartbeat: Heartbeat = {
      executorId: this.identity.executorId,
      beat: ++this.beats,
      rssMb: this.environment.rssMb(),
      running: this.tasks?.running.slice(0, TASKS_IN_A_BEAT) ?? [],
    };
    if (!(await this.records.putIfNewer(this.heartbeatKey, heartbeat, { version: 0, writer: this.writer })))
      this.stop();
  }

  private async keepPolling(): Promise<void> {
    const { pk } = items.assignment(this.identity.executorId);
    while (!this.isStopped) {
      const isIdle = this.tasks?.hasIdleSlot ?? true;
      // Begun first, so that a write just after the read is not missed.
      const changed = this.platform.table.changed(pk, this.pace.nextPollMs(isIdle), this.alarms.poll.arm());
      await this.persist(() => this.poll());
      await changed;
    }
  }

  private async poll(): Promise<void> {
    const item = await this.platform.table.get(items.assignment(this.identity.executorId));
    const version = item?.version ?? -1;
    if (!item || version <= this.assignmentVersion) return;
    const assignment = await this.records.open<Assignment>(item);
    if (assignment.type === "Work") {
      this.pace.assigned(assignment.executors);
      const isNewRun = assignment.runId !== this.tasks?.runId;
      if (isNewRun) await this.serve(assignment.runId);
      // The scheduler already judges its silence by the new run's settings.
      if (isNewRun && this.pace.beatMs(this.conf) < this.beatWaitMs) this.alarms.beat.ring();
      if (!this.isStopped) this.tasks?.assign(assignment);
    } else {
      this.dismiss();
    }
    this.assignmentVersion = version;
  }

  private async serve(runId: string | undefined): Promise<void> {
    const { platform, createSandbox, environment, reporter } = this;
    await this.tasks?.close();
    this.tasks = undefined;
    if (runId === undefined) return;
    // Without its spec a run's tasks fail, and say why.
    const conf = (await new RunStore(platform).spec(runId))?.conf ?? DEFAULT_CONF;
    const onIdleSlot = (): void => {
      this.pace.slotFreed();
      this.alarms.poll.ring();
    };
    const parts = { id: this.identity.executorId, platform, createSandbox, environment, reporter, onIdleSlot };
    this.tasks = new RunTasks(runId, conf, { ...parts, onOutdated: (message) => this.outdated.abort(message) });
    if (this.draining) void this.tasks.drain();
  }

  private async attachments(): Promise<Report[]> {
    const { tasks } = this;
    if (!tasks) return [];
    // So that what a task printed can be read by the time its run has ended.
    await tasks.logs.flush();
    return [{ type: "Usage", runId: tasks.runId, usage: this.meter.take() }];
  }

  private async watchScheduler(): Promise<void> {
    // Only a Lambda function uses the account's concurrency, or is billed for waiting.
    if (this.environment.deadline === undefined) return;
    const isIdle = (): boolean => this.tasks?.isIdle ?? true;
    if (await schedulerFallsSilent(this.platform, this.pace, isIdle, this.stopped.signal))
      this.makingRoom.abort("silence");
  }

  private async leaveInTime(startedAt: number, deadline: number): Promise<void> {
    const { clock } = this.platform;
    const { signal: asked } = this.environment;
    const causes = [this.stopped, this.outdated, this.makingRoom].map((cause) => cause.signal);
    const signal = AbortSignal.any(asked ? [...causes, asked] : causes);
    const until = async (time: number): Promise<void> => {
      while (!signal.aborted && clock.now() < time) await clock.sleep(time - clock.now(), signal);
    };
    const life = deadline - startedAt;
    await until(startedAt + life * DRAIN_AFTER);
    if (this.isStopped) return;
    this.draining = true;
    this.reporter.add({ type: "Draining" }, true);
    await Promise.race([this.tasks?.drain(), until(deadline - Math.min(MOST_CLOSING_MS, life / 10))]);
    if (this.isStopped) return;
    // An outdated executor could not read a request to kill a task, so it does not wait for one to end.
    if (this.outdated.signal.aborted) await this.tasks?.cutOff(OUTDATED);
    else if (asked?.aborted) await this.tasks?.cutOff({ type: "TaskKilled", why: "its worker left" });
    else await this.tasks?.cutOff({ type: "TaskTimedOut" });
    this.stop();
  }
}
