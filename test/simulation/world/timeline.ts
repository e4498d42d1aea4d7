export interface Step {
  readonly at: number;
  readonly order: number;
  /** Cleared to cancel the step. */
  action: (() => void) | undefined;
}

/** Taken now, because a replay swaps the global. */
const immediately = setImmediate;
const STEPS_PER_LOOP = 128;

/** Virtual time: actions run one at a time, in order, and all that one sets off has run before the next begins. */
export class Timeline {
  /** Milliseconds since the simulation began. */
  now = 0;
  steps = 0;
  private readonly heap: Step[] = [];
  /** Real work under way, in the order begun. Each has its `action` once it has ended. */
  private readonly awaited: { readonly ended: Promise<void>; action?: () => void }[] = [];
  private scheduled = 0;
  private stopped = false;

  after(ms: number, action: () => void): Step {
    return this.add({ at: this.now + Math.max(0, ms), order: this.scheduled++, action });
  }

  /** Runs `action` as the very next step. */
  next(action: () => void): void {
    this.add({ at: this.now, order: -1, action });
  }

  /** Real work, such as a call of DuckDB's, takes no virtual time. Results are given in the order that it was begun. */
  waitFor<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      const end = (): void => {
        entry.action = () => resolve(work);
      };
      const entry: (typeof this.awaited)[number] = { ended: work.then(end, end) };
      this.awaited.push(entry);
    });
  }

  stop(): void {
    this.stopped = true;
  }

  /** Resolves when nothing is left to do, or on `stop`. */
  run(): Promise<void> {
    return new Promise((resolve, reject) => {
      let done = false;
      const blocker = (): Promise<void> | undefined => (this.awaited[0]?.action ? undefined : this.awaited[0]?.ended);
      // Node drains ticks and microtasks between immediates, and a batch of them shares one turn of its loop.
      const step = (last: boolean): void => {
        if (done) return;
        try {
          done = this.stopped || !(blocker() || this.advance());
        } catch (error) {
          done = true;
          reject(error);
        }
        if (done) resolve();
        else if (last) void (blocker()?.then(batch) ?? batch());
      };
      const batch = (): void => {
        for (let i = 1; i <= STEPS_PER_LOOP; i++) immediately(step, i === STEPS_PER_LOOP);
      };
      batch();
    });
  }

  private advance(): boolean {
    const ended = this.awaited.shift();
    ended?.action?.();
    if (ended) return true;
    for (let step = this.take(); step; step = this.take()) {
      if (!step.action) continue;
      this.now = step.at;
      this.steps++;
      step.action();
      return true;
    }
    return false;
  }

  private add(step: Step): Step {
    const { heap } = this;
    let index = heap.length;
    for (let parent = (index - 1) >> 1; index > 0 && before(step, heap[parent] as Step); parent = (index - 1) >> 1) {
      heap[index] = heap[parent] as Step;
      index = parent;
    }
    heap[index] = step;
    return step;
  }

  private take(): Step | undefined {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    if (!last || last === first) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && before(heap[child + 1] as Step, heap[child] as Step)) child++;
      if (!before(heap[child] as Step, last)) break;
      heap[index] = heap[child] as Step;
      index = child;
    }
    heap[index] = last;
    return first;
  }
}

function before(a: Step, b: Step): boolean {
  return a.at < b.at || (a.at === b.at && a.order < b.order);
}
