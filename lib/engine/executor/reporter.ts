import { Alarm } from "../../core/alarm.ts";
import type { Platform } from "../../core/ports.ts";
import { type Report, senders } from "../../core/protocol/letters.ts";
import { encodeMessage } from "../../core/protocol/messages.ts";
import { objects, partitions } from "../../state/layout.ts";
import { Mailbox } from "../../state/mailbox.ts";

export interface ReporterHooks {
  /** How long news that nobody is waiting for may gather. The scheduler's timer then picks it up. */
  lingerMs(): number;
  /** Whether an urgent letter cannot wait for the scheduler to come by. */
  mustRing(): boolean;
  /** Reports to add to a letter that is about to go, such as what has been used since the last. */
  attachments(): Promise<Report[]>;
  /** Repeats a call until it works. False if the executor has given up. */
  persist(call: () => Promise<unknown>): Promise<boolean>;
}

/** Sends an executor's reports to the scheduler in numbered letters, one at a time. */
export class Reporter {
  private readonly mailbox: Mailbox<Report>;
  private readonly alarm = new Alarm();
  private waiting: Report[] = [];
  private urgent = false;
  private sent = 0;
  private sending: Promise<void> | undefined;

  constructor(
    private readonly platform: Platform,
    private readonly address: { readonly executorId: string; readonly shard: number },
    private readonly hooks: ReporterHooks,
  ) {
    this.mailbox = new Mailbox(platform, partitions.inbox(address.shard));
  }

  get hasNews(): boolean {
    return this.sending !== undefined;
  }

  /** An urgent report goes at once, and rings the scheduler. */
  add(report: Report, urgent: boolean): void {
    // A `TaskEnd` includes the start time, so an unsent `TaskStart` can be dropped.
    if (report.type === "TaskEnd") {
      this.waiting = this.waiting.filter((each) => each.type !== "TaskStart" || each.taskId !== report.taskId);
    }
    this.waiting.push(report);
    if (urgent) this.hurry();
    this.sending ??= this.sendAll();
  }

  /** Resolves when all that has been added has gone. */
  async flush(): Promise<void> {
    if (this.waiting.length > 0) this.hurry();
    await this.sending;
  }

  /** Drops what has not gone yet, and waits for the letter in flight. */
  async abandon(): Promise<void> {
    this.waiting = [];
    this.alarm.ring();
    await this.sending;
  }

  private hurry(): void {
    this.urgent = true;
    this.alarm.ring();
  }

  private async sendAll(): Promise<void> {
    // Lets the reports of one moment share a letter.
    await undefined;
    while (this.waiting.length > 0) {
      if (!this.urgent) await this.platform.clock.sleep(this.hooks.lingerMs(), this.alarm.arm());
      if (this.waiting.length > 0) await this.sendLetter();
    }
    this.sending = undefined;
  }

  private async sendLetter(): Promise<void> {
    const [reports, urgent] = [this.waiting, this.urgent];
    this.waiting = [];
    this.urgent = false;
    const news = [...(await this.hooks.attachments()), ...reports];
    const letter = { sender: senders.executor(this.address.executorId), number: ++this.sent, news };
    const posted = await this.hooks.persist(() => this.mailbox.post(letter, objects.reports));
    // The scheduler's timer makes up for a ring that is lost.
    if (posted && urgent && this.hooks.mustRing())
      await this.platform.offersQueue.send(encodeMessage({ type: "ReviveOffers" })).catch(() => {});
  }
}
