import type { Payload } from "../../core/protocol/tasks.ts";

/** What `sc.once` has given, for a body that is run again. The nth call with a name gets the nth one's result. */
export class KeptOnces {
  private readonly results = new Map<string, Payload>();
  private readonly keys = new Map<number, string>();
  private readonly calls = new Map<string, number>();

  /** Gives the result that an earlier execution had, if one did. */
  asked(stepId: number, name: string): Payload | undefined {
    const count = this.calls.get(name) ?? 0;
    const key = `${count} ${name}`;
    this.calls.set(name, count + 1);
    this.keys.set(stepId, key);
    return this.results.get(key);
  }

  ended(stepId: number, result: Payload): void {
    const key = this.keys.get(stepId);
    if (key !== undefined) this.results.set(key, result);
  }

  /** Takes over what another execution has been given, and what it is still waiting for. */
  inherit({ results, keys }: KeptOnces): void {
    for (const [key, result] of results) this.results.set(key, result);
    for (const [stepId, key] of keys) this.keys.set(stepId, key);
  }
}
