import { pauseBeforeRetry } from "../../../lib/backends/aws/retry-policy.ts";
import type { Signal } from "../../../lib/core/alarm.ts";
import type { Clock } from "../../../lib/core/ports.ts";
import type { Usage } from "../../../lib/core/protocol/usage.ts";
import { LIMITS } from "./aws-model.ts";
import { type Build, THIS_BUILD } from "./build.ts";
import { InjectedError, type Role } from "./faults.ts";
import type { Latency } from "./random.ts";
import { EPOCH, type Surroundings } from "./surroundings.ts";
import type { Step } from "./timeline.ts";

/** One request to a service. */
export interface Request<T> {
  readonly name: string;
  readonly key: string;
  readonly writes: boolean;
  readonly latency: Latency;
  /** Takes from the service's quotas and adds to the bill. `false` is a throttle. */
  admit(usage: Usage): boolean;
  apply(): T;
  bytes?(result: T): number;
}

export interface MachineOptions {
  /** How far its clock may be off, either way. */
  readonly skewMs?: number;
  /** Has each of its steps take as long as it really does. This makes a simulation unrepeatable. */
  readonly onCpu?: (ms: number) => void;
}

/** One process. All that it learns of the world comes through `run`, so it can be paused, frozen or killed. */
export class Machine {
  alive = true;
  onDeath: (() => void) | undefined;
  /** When its invocation times out. */
  cutOffAt = Infinity;
  tableThrottles = 0;
  readonly clock: Clock;
  private holds = 0;
  private held: (() => void)[] = [];
  private networkFreeAt = 0;

  constructor(
    readonly around: Surroundings,
    readonly role: Role,
    readonly name: string,
    private readonly options: MachineOptions = {},
    readonly build: Build = THIS_BUILD,
  ) {
    const skew = around.random.int(-(options.skewMs ?? 0), options.skewMs ?? 0);
    this.clock = {
      now: () => EPOCH + Math.floor(around.timeline.now) + skew,
      sleep: (ms, signal) => this.sleep(ms, signal),
      uniqueId: () => around.uniqueId(),
    };
  }

  after(ms: number, action: () => void): Step {
    return this.around.timeline.after(ms, () => this.run(action));
  }

  /** Stops it until the returned function is called. */
  hold(): () => void {
    this.holds++;
    return () => {
      if (--this.holds > 0) return;
      for (const action of this.held.splice(0)) this.around.timeline.after(0, action);
    };
  }

  kill(why: string): void {
    if (!this.alive) return;
    this.around.trace?.(this.name, `dies: ${why}`);
    this.alive = false;
    this.held = [];
    this.onDeath?.();
  }

  /** A handler threw, or logged an error. Only an injected fault may be the cause, or a record too new for it. */
  threw(error: unknown): void {
    const text = error instanceof Error ? String(error.stack) : String(error);
    if (this.build !== THIS_BUILD && text.includes("Upgrade Flintwork")) {
      this.around.reached.add(`an older ${this.role} met a newer record`);
      return;
    }
    this.around.check(text.includes("injected fault"), () => `${this.name} met an error of its own making: ${text}`);
  }

  pause(ms: number): void {
    const { timeline, faults } = this.around;
    faults.lasts(Math.min(ms, this.cutOffAt - timeline.now));
    timeline.after(ms, this.hold());
  }

  call<T>(request: Request<T>): Promise<T> {
    const { timeline, random, faults, usage, trace } = this.around;
    return new Promise((resolve, reject) => {
      if (!this.alive) return;
      this.around.onCall?.(this);
      const fault = faults.atCall(this.role, request.writes, request.key);
      if (fault) trace?.(this.name, `FAULT ${fault} at ${request.name} ${request.key}`);
      if (fault === "crash") return this.kill("crashed");
      if (fault === "pause") this.pause(random.scale(200, 150_000));

      const throwAfter = (ms: number, why: string): void => {
        this.after(ms, () => reject(new InjectedError(`${why} at ${request.name}`)));
      };
      const refusals = fault === "throttle" ? random.int(1, 4) : 0;
      let startedAt = 0;
      const arrive = (tries: number, oneWay: number): void => {
        if (tries <= refusals || !request.admit(usage[this.role])) {
          const isTable = request.name.startsWith("table.");
          if (isTable) this.tableThrottles++;
          const elapsedMs = timeline.now + oneWay - startedAt;
          const pauseMs = pauseBeforeRetry({ tries, elapsedMs, isThrottled: true }, random.next());
          if (pauseMs === undefined || (isTable && this.role === "executor")) throwAfter(oneWay, "throttled");
          else this.after(oneWay + pauseMs, () => send(tries + 1));
          return;
        }
        const result = request.apply();
        if (fault === "crashAfter") this.kill("crashed");
        else if (fault === "lostReply") throwAfter(oneWay, fault);
        else if (fault === "resend" && tries === 1) this.after(random.scale(20, 2000), () => send(2));
        else this.after(oneWay + this.transfer(request.bytes?.(result) ?? 0), () => resolve(result));
      };
      const send = (tries: number): void => {
        if (tries === 1) startedAt = timeline.now;
        const oneWay = random.latency(request.latency) / 2;
        if (fault === "error" || fault === "lateWrite") throwAfter(oneWay, fault);
        if (fault === "lateWrite") timeline.after(random.scale(50, 5000), () => request.apply());
        else if (fault !== "error") timeline.after(oneWay, () => arrive(tries, oneWay));
      };
      this.whenFree(() => send(1));
    });
  }

  private whenFree(action: () => void): void {
    if (!this.alive) return;
    if (this.holds > 0) this.held.push(() => this.whenFree(action));
    else action();
  }

  private run(action: () => void): void {
    if (!this.alive) return;
    if (this.holds > 0) {
      this.held.push(() => this.run(action));
      return;
    }
    if (this.options.onCpu) this.chargeThisStep(this.options.onCpu);
    action();
  }

  private chargeThisStep(onCpu: (ms: number) => void): void {
    const release = this.hold();
    const before = process.cpuUsage();
    this.around.timeline.next(() => {
      const { user, system } = process.cpuUsage(before);
      const ms = (user + system) / 1000;
      onCpu(ms);
      this.around.timeline.after(ms, release);
    });
  }

  /** How long `bytes` take, behind those already on the wire. */
  private transfer(bytes: number): number {
    const { now } = this.around.timeline;
    // Small records hold real random ids, whose deflated size would otherwise leak into virtual time.
    if (bytes < 16_384) return 0;
    this.networkFreeAt = Math.max(now, this.networkFreeAt) + (bytes / LIMITS.networkBytesPerSecond) * 1000;
    return this.networkFreeAt - now;
  }

  private sleep(ms: number, signal?: Signal): Promise<void> {
    return new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const wake = (): void => {
        if (step) step.action = undefined;
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      // As with a real timer, no sleep is shorter than a millisecond.
      const step = ms === Infinity ? undefined : this.after(Math.max(1, ms), wake);
      signal?.addEventListener("abort", wake);
    });
  }
}
