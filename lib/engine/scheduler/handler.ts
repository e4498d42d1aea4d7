import { messageOf } from "../../core/errors.ts";
import { inParallel } from "../../core/in-parallel.ts";
import type { Platform, QueueHandler } from "../../core/ports.ts";
import type { SchedulerFact } from "../../core/protocol/facts.ts";
import type { DriverRequest, Heartbeat, Report } from "../../core/protocol/letters.ts";
import { decodeBatch, encodeMessage, type RemindDriver, type ReviveOffers } from "../../core/protocol/messages.ts";
import { stretchFor } from "../../core/protocol/pace.ts";
import { DecisionError, deciding, traceOf } from "../../state/journal/decision-error.ts";
import { Journal } from "../../state/journal/journal.ts";
import { partitions, SCHEDULER_STREAM } from "../../state/layout.ts";
import { type Delivery, Mailbox } from "../../state/mailbox.ts";
import { Meter } from "../../state/meter.ts";
import { Records } from "../../state/records.ts";
import { followReminder } from "../../state/reminders.ts";
import { carryOut } from "./carry-out.ts";
import { containedRound } from "./containment.ts";
import { isWatchDue } from "./liveness.ts";
import { paceOf, type Strain } from "./overload.ts";
import { schedulerMachine } from "./scheduler-machine.ts";
import { schedulerRound } from "./scheduler-round.ts";
import type { SchedulerCommand, SchedulerState } from "./scheduler-state.ts";

/** While there is news the scheduler keeps going, but not so long that its messages become visible again. */
const KEEP_GOING_MS = 5000;
/** A round looks at every executor and every inbox, so in a large cluster news is left to gather for one. */
const ROUND_MS_PER_EXECUTOR = 0.05;

interface Indexed<Message> {
  readonly index: number;
  readonly message: Message;
}

/** The scheduler function: woken by `ReviveOffers`, it runs `schedulerRound` until there is no more news. */
export function createScheduler(base: Platform): QueueHandler {
  const meter = new Meter(base);
  const scheduler = new Scheduler(meter);

  /** This and `remind` give the indexes of the messages that must come again. */
  async function revive(rings: readonly Indexed<ReviveOffers>[]): Promise<number[]> {
    if (rings.length === 0) return [];
    const timers = rings.flatMap(({ message }) => message.dueAt ?? []);
    const timerDueAt = timers.length > 0 ? Math.max(...timers) : undefined;
    try {
      await scheduler.revive(timerDueAt);
      return [];
    } catch (error) {
      base.monitor.log("error", "A round of offers failed", { error: messageOf(error) });
      // The messages come back only after their visibility timeout. So after a first failure, send one that arrives
      // sooner.
      if (!rings.every(({ message }) => message.retry)) await scheduler.ringLater(timerDueAt, true).catch(() => {});
      return rings.map(({ index }) => index);
    }
  }

  async function remind({ index, message }: Indexed<RemindDriver>): Promise<number[]> {
    try {
      await followReminder(meter.platform, message);
      return [];
    } catch (error) {
      base.monitor.log("error", "Could not remind a driver", { runId: message.runId, error: messageOf(error) });
      return [index];
    }
  }

  return (bodies, invocation) =>
    meter.during(invocation, async () => {
      const { messages, unread } = decodeBatch<ReviveOffers | RemindDriver>(bodies);
      const rings = messages.filter((each): each is Indexed<ReviveOffers> => each.message.type === "ReviveOffers");
      const reminders = messages.filter((each): each is Indexed<RemindDriver> => each.message.type === "RemindDriver");
      return [unread, ...(await Promise.all([revive(rings), ...reminders.map(remind)]))].flat();
    });
}

class Scheduler {
  private readonly platform: Platform;
  private readonly journal: Journal<SchedulerState, SchedulerFact, SchedulerCommand>;
  private throttlesSeen = 0;
  private longestRoundMs = 0;

  constructor(private readonly meter: Meter) {
    this.platform = meter.platform;
    this.journal = new Journal(this.platform, SCHEDULER_STREAM, schedulerMachine, (...entry) =>
      carryOut(this.platform, ...entry),
    );
  }

  async revive(timerDueAt: number | undefined): Promise<void> {
    const { clock, offersQueue, monitor } = this.platform;
    const stopAt = clock.now() + KEEP_GOING_MS;
    let settled = false;
    const session = (decide: typeof schedulerRound): Promise<boolean> =>
      this.journal.session(async () => {
        for (let first = true; first || (!settled && clock.now() < stopAt); first = false) {
          const beganAt = clock.now();
          settled = !(await this.round(decide, first, first ? timerDueAt : undefined).finally(() => {
            this.longestRoundMs = Math.max(this.longestRoundMs, clock.now() - beganAt);
          }));
          const size = paceOf(this.journal.state);
          const pauseMs = stretchFor(size) > 1 ? beganAt + size * ROUND_MS_PER_EXECUTOR - clock.now() : 0;
          if (!settled && pauseMs > 0) await clock.sleep(pauseMs);
        }
      });
    const ran = await session(schedulerRound).catch((error) => {
      if (!(error instanceof DecisionError)) throw error;
      monitor.log("error", "The scheduler hit an internal error", { error: traceOf(error) });
      // The round has left the state half changed, and a new session loads it afresh.
      return session(containedRound);
    });
    // The function that holds the lease will read the news. But this message may be the timer, which must not be lost.
    if (!ran) return this.ringLater(timerDueAt);
    // A letter that was posted just before the lease was released woke a function that could not get the lease. So send
    // another message.
    if (!settled || (await this.collect()).letters.length > 0)
      await offersQueue.send(encodeMessage({ type: "ReviveOffers" }));
  }

  ringLater(dueAt: number | undefined, retry?: true): Promise<void> {
    return this.platform.offersQueue.send(encodeMessage({ type: "ReviveOffers", dueAt, retry }), 1);
  }

  /** False when there was no news. */
  private async round(
    decide: typeof schedulerRound,
    evenWithoutNews: boolean,
    timerDueAt: number | undefined,
  ): Promise<boolean> {
    const { table, launcher, clock } = this.platform;
    const watching = isWatchDue(this.journal.state, clock.now());
    const [{ letters, spent }, heartbeats, capacity] = await Promise.all([
      this.collect(),
      watching ? this.readHeartbeats() : undefined,
      launcher.capacity(),
    ]);
    if (letters.length > 0 || watching || evenWithoutNews) {
      // A run that is about to be removed cannot be charged at the next watch.
      const isRunLeaving = letters.some((letter) => letter.news?.some((news) => news.type === "RemoveRun"));
      const overhead = watching || isRunLeaving ? this.meter.take() : undefined;
      const strain = watching ? this.takeStrain() : undefined;
      const inputs = { letters, heartbeats, strain, capacity, timerDueAt, overhead };
      await this.journal.round((round) => deciding(() => decide(round, inputs)));
    }
    if (spent.length > 0) await table.delete(spent);
    return letters.length > 0;
  }

  private takeStrain(): Strain {
    const throttles = this.platform.table.throttles?.() ?? 0;
    const strain = { throttles: throttles - this.throttlesSeen, longestRoundMs: this.longestRoundMs };
    [this.throttlesSeen, this.longestRoundMs] = [throttles, 0];
    return strain;
  }

  private shards(): number[] {
    return [...new Set([0, ...Array.from(this.journal.state.executors.values(), (executor) => executor.shard)])];
  }

  private async collect(): Promise<Delivery<DriverRequest | Report>> {
    const { senders } = this.journal.state;
    const deliveries = await inParallel(this.shards(), (shard) =>
      new Mailbox<DriverRequest | Report>(this.platform, partitions.inbox(shard)).collect(
        (sender) => senders.get(sender)?.through ?? 0,
      ),
    );
    const letters = deliveries.flatMap((delivery) => delivery.letters);
    return { letters, spent: deliveries.flatMap((delivery) => delivery.spent) };
  }

  private async readHeartbeats(): Promise<Heartbeat[]> {
    const records = new Records(this.platform);
    const shards = await inParallel(this.shards(), (shard) => this.platform.table.query(partitions.heartbeats(shard)));
    // An unreadable heartbeat counts as missed, and does not stop the others from being read.
    const opened = await Promise.allSettled(shards.flat().map((item) => records.open<Heartbeat>(item)));
    return opened.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
  }
}
