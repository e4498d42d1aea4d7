/** A quota for each key, counted in fixed windows. It has no burst allowance, so it is stricter than AWS. */
export class RateLimit {
  /** The most that one key used in one window. */
  peak = 0;
  refusals = 0;
  private window = 0;
  private readonly used = new Map<string, number>();

  constructor(
    readonly limit: number,
    private readonly windowMs = 1000,
  ) {}

  take(now: number, units: number, key = ""): boolean {
    const window = Math.floor(now / this.windowMs);
    if (window !== this.window) this.used.clear();
    this.window = window;
    const used = (this.used.get(key) ?? 0) + units;
    if (used > this.limit) {
      this.refusals++;
      return false;
    }
    this.used.set(key, used);
    this.peak = Math.max(this.peak, used);
    return true;
  }
}
