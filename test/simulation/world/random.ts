/** A small seeded generator (mulberry32). The simulator draws no other random number. */
export class Random {
  constructor(private state: number) {}

  /** From 0 up to, not including, 1. */
  next(): number {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  /** From `min` to `max`, both included. */
  int(min: number, max: number): number {
    return min + Math.floor(this.next() * (max - min + 1));
  }

  chance(probability: number): boolean {
    return this.next() < probability;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.int(0, choices.length - 1)] as T;
  }

  /** Every order of magnitude between `min` and `max` is as likely as the others. */
  scale(min: number, max: number): number {
    return min * (max / min) ** this.next();
  }

  /** A log-normal draw. */
  latency({ median, p99 }: Latency): number {
    const normal = Math.sqrt(-2 * Math.log(1 - this.next())) * Math.cos(2 * Math.PI * this.next());
    return median * (p99 / median) ** (normal / 2.326);
  }

  fork(): Random {
    return new Random(this.int(0, 2 ** 31));
  }
}

/** In milliseconds. */
export interface Latency {
  readonly median: number;
  readonly p99: number;
}
