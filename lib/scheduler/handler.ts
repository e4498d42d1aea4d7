import { Journal } from "../journal/journal.ts";
import type { Platform, QueueHandler } from "../platform/ports.ts";
import { messageOf } from "../protocol/errors.ts";
import type { ClusterFact } from "../protocol/facts.ts";
import type { Heartbeat, Report, Submission } from "../protocol/letters.ts";
import { decodeBatch, encodeMessage, type ReviveOffers } from "../protocol/messages.ts";
import { inParallel } from "../store/in-parallel.ts";
import { CLUSTER_STREAM, partitions } from "../store/layout.ts";
import { type Delivery, Mailbox } from "../store/mailbox.ts";
import { Meter } from "../store/meter.ts";
import { Records } from "../store/records.ts";
import { carryOut } from "./carry-out.ts";
import { clusterMachine } from "./cluster-machine.ts";
import type { ClusterCommand, ClusterState } from "./cluster-state.ts";
import { isWatchDue } from "./liveness.ts";
import { offerRound } from "./offer-round.ts";
import { BadLetterError } from "./read-letters.ts";

/** While there is news the matcher keeps going, but not so long that its messages become visible again. */
const KEEP_GOING_MS = 5000;

/** The matcher: woken by `ReviveOffers`, it runs rounds until there is no more news. */
export function createOffers(base: Platform): QueueHandler {
  const meter = new Meter(base);
  const matcher = new Matcher(meter);
  return (bodies, invocation) =>
    meter.during(invocation, async () => {
      const { messages, unread } = decodeBatch<ReviveOffers>(bodies);
      if (messages.length === 0) return unread;
      const timers = messages.flatMap(({ message }) => message.dueAt ?? []);
      const timerDueAt = timers.length > 0 ? Math.max(...timers) : undefined;
      try {
        await matcher.revive(timerDueAt);
        return unread;
      } catch (error) {
        base.monitor.log("error", "A round of offers failed", { error: messageOf(error) });
        // The messages come back only after their visibility timeout, so a first failure also rings sooner.
        if (!messages.every(({ message }) => message.retry)) await matcher.ringLater(timerDueAt, true).catch(() => {});
        return [...bodies.keys()];
      }
    });
}

class Matcher {
  private readonly platform: Platform;
  private readonly journal: Journal<ClusterState, ClusterFact, ClusterCommand>;
  private readonly badLetters = new Set<string>();

  constructor(private readonly meter: Meter) {
    this.platform = meter.platform;
    this.journal = new Journal(this.platform, CLUSTER_STREAM, clusterMachine, (commands, state, sequence) =>
      carryOut(this.platform, commands, state, sequence),
    );
  }

  async revive(timerDueAt: number | undefined): Promise<void> {
    const { clock, offersQueue } = this.platform;
    const stopAt = clock.now() + KEEP_GOING_MS;
    let settled = false;
    const ran = await this.journal.session(async () => {
      for (let first = true; !settled && clock.now() < stopAt; first = false) {
        settled = !(await this.round(first, first ? timerDueAt : undefined));
      }
    });
    // The other matcher reads the news, but the timer must not be lost with this message.
    if (!ran) return this.ringLater(timerDueAt);
    // A letter posted just before the lease was released rang a matcher that found it held.
    if (!settled || (await this.collect()).letters.length > 0)
      await offersQueue.send(encodeMessage({ type: "ReviveOffers" }));
  }

  ringLater(dueAt: number | undefined, retry?: true): Promise<void> {
    return this.platform.offersQueue.send(encodeMessage({ type: "ReviveOffers", dueAt, retry }), 1);
  }

  /** False when there was no news. */
  private async round(evenWithoutNews: boolean, timerDueAt: number | undefined): Promise<boolean> {
    const { table, launcher, clock } = this.platform;
    const watching = isWatchDue(this.journal.state, clock.now());
    const [{ letters, spent }, heartbeats, capacity] = await Promise.all([
      this.collect(),
      watching ? this.readHeartbeats() : undefined,
      launcher.capacity(),
    ]);
    if (letters.length > 0 || watching || evenWithoutNews) {
      const isLastChance = letters.some((letter) => letter.news?.some((news) => news.type === "RemoveRun"));
      const overhead = watching || isLastChance ? this.meter.take() : undefined;
      try {
        await this.journal.round((round) => offerRound(round, { letters, heartbeats, capacity, timerDueAt, overhead }));
      } catch (error) {
        if (error instanceof BadLetterError) this.badLetters.add(`${error.letter.sender} ${error.letter.number}`);
        throw error;
      }
    }
    if (spent.length > 0) await table.delete(spent);
    return letters.length > 0;
  }

  private shards(): number[] {
    return [...new Set([0, ...Array.from(this.journal.state.executors.values(), (executor) => executor.shard)])];
  }

  private async collect(): Promise<Delivery<Submission | Report>> {
    const { senders } = this.journal.state;
    const deliveries = await inParallel(this.shards(), (shard) =>
      new Mailbox<Submission | Report>(this.platform, partitions.inbox(shard)).collect(
        (sender) => senders.get(sender)?.through ?? 0,
      ),
    );
    const letters = deliveries
      .flatMap((delivery) => delivery.letters)
      .map((letter) =>
        this.badLetters.has(`${letter.sender} ${letter.number}`) ? { ...letter, news: undefined } : letter,
      );
    return { letters, spent: deliveries.flatMap((delivery) => delivery.spent) };
  }

  private async readHeartbeats(): Promise<Heartbeat[]> {
    const records = new Records(this.platform);
    const shards = await inParallel(this.shards(), (shard) => this.platform.table.query(partitions.heartbeats(shard)));
    // One that cannot be read is a beat missed, and stops nobody else.
    const opened = await Promise.allSettled(shards.flat().map((item) => records.open<Heartbeat>(item)));
    return opened.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
  }
}
