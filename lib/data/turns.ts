import { createHash } from "node:crypto";
import type { Clock } from "../core/ports.ts";
import { LONGEST_PAUSE_SECONDS, type StepOptions } from "../core/runtime.ts";

/** Hexadecimal digits that no other call returns. */
export function newToken(clock: Pick<Clock, "uniqueId">, length = 16): string {
  return createHash("sha256").update(clock.uniqueId()).digest("hex").slice(0, length);
}

/** One wait for other runs, as a series of steps with growing pauses between them. */
export class Waiting {
  tries = 0;
  /** To pass to the next step. */
  delaySeconds = 0;
  private waitedSeconds = 0;
  private readonly firstSeen = new Map<string, number>();

  /** `seed` is hexadecimal. Runs that collide have different seeds, so they retry at different times. */
  constructor(private readonly seed = "0") {}

  pause(rivals: readonly { readonly key: string }[] = []): void {
    for (const { key } of rivals) if (!this.firstSeen.has(key)) this.firstSeen.set(key, this.waitedSeconds);
    const most = Math.min(LONGEST_PAUSE_SECONDS, ++this.tries);
    this.delaySeconds =
      most - (Number.parseInt(this.seed.charAt(this.tries % this.seed.length), 16) % Math.ceil(most / 2));
    this.waitedSeconds += this.delaySeconds;
  }

  /** The options of the next step, in a wait for a table, a folder or a file. */
  for(name: string): Pick<StepOptions, "delaySeconds" | "waitsFor"> {
    return { delaySeconds: this.delaySeconds, waitsFor: { type: "table", name } };
  }

  goOn(): void {
    this.tries++;
    this.delaySeconds = 0;
  }

  secondsSpentOn(key: string): number {
    return this.waitedSeconds - (this.firstSeen.get(key) ?? this.waitedSeconds);
  }
}
