import { Alarm, type Signal } from "../../core/alarm.ts";
import type { Clock } from "../../core/ports.ts";
import { systemClock } from "../../core/system-clock.ts";

/**
 * Stops handlers that run in this process the way Lambda stops a function: at any point, without warning. Their calls
 * simply never return, so they need no shutdown code.
 */
export class PowerSwitch {
  private isOff = false;
  private readonly sleepers = new Set<() => void>();

  /** Once the power is off, its sleeps have no timer and never end. */
  readonly clock: Clock;

  constructor(private readonly base: Clock = systemClock) {
    this.clock = { ...base, sleep: (ms, signal) => this.sleep(ms, signal) };
  }

  /** For a port whose methods all return promises. */
  wire<Port extends object>(port: Port): Port {
    const call = async (method: (...args: unknown[]) => unknown, args: unknown[]): Promise<unknown> => {
      if (this.isOff) return never();
      try {
        return await method.apply(port, args);
      } finally {
        if (this.isOff) await never();
      }
    };
    return new Proxy(port, {
      // A port may lack its optional methods.
      get: (_, name) =>
        name in port ? (...args: unknown[]) => call(Reflect.get(port, name) as () => unknown, args) : undefined,
    });
  }

  turnOff(): void {
    this.isOff = true;
    for (const wake of this.sleepers) wake();
  }

  private sleep(ms: number, signal?: Signal): Promise<void> {
    if (this.isOff) return never();
    if (signal?.aborted) return Promise.resolve();
    const sleeping = new Alarm();
    const wake = (): void => sleeping.ring();
    this.sleepers.add(wake);
    signal?.addEventListener("abort", wake);
    return this.base.sleep(ms, sleeping).then(() => {
      this.sleepers.delete(wake);
      signal?.removeEventListener("abort", wake);
      return this.isOff ? never() : undefined;
    });
  }
}

function never(): Promise<never> {
  return new Promise(() => {});
}
