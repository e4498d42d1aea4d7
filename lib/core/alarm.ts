/** As much of an `AbortSignal` as a wait needs. */
export interface Signal {
  readonly aborted: boolean;
  addEventListener(type: "abort", listener: () => void): void;
  removeEventListener(type: "abort", listener: () => void): void;
}

/** Cuts waits short. A round waits several times, and an `AbortController` for each would cost more than its decisions. */
export class Alarm implements Signal {
  aborted = false;
  private readonly listeners = new Set<() => void>();

  /** Makes it ready for the next wait, if it has rung. */
  arm(): Signal {
    this.aborted = false;
    return this;
  }

  ring(): void {
    this.aborted = true;
    const listeners = [...this.listeners];
    this.listeners.clear();
    for (const listener of listeners) listener();
  }

  addEventListener(_: "abort", listener: () => void): void {
    this.listeners.add(listener);
  }

  removeEventListener(_: "abort", listener: () => void): void {
    this.listeners.delete(listener);
  }
}
