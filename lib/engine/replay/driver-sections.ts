/**
 * A *section* is a part of the body that only the driver runs, such as listing an input or publishing an output. A
 * task's replay sees it as one step, whose result is the section's. The steps inside it have separate ids and are not
 * in the fingerprint, so that replay skips their outcomes without loading them.
 */
import { PermanentError } from "../../core/errors.ts";
import { known } from "../../core/known.ts";
import type { Blobs } from "../../core/ports.ts";
import type { Outcome, RequestId } from "../../core/protocol/runs.ts";
import type { Payload } from "../../core/protocol/tasks.ts";
import type { SharedOut, Shares, StepOptions, Steps } from "../../core/runtime.ts";
import { decodeValue, encodeValue } from "../../data/codec/values.ts";

/** The step that stores a section's shares has the section's id, plus this. */
const FIRST_SHARES_ID = 2 ** 29;
export const FIRST_INNER_ID = 2 ** 30;

/** Shares smaller than this in total are not worth their own step, and are stored with the section's result. */
const FEW_BYTES = 8 * 1024;

/** What sections need of their replay. */
export interface SectionHost {
  readonly steps: Steps;
  readonly isDriver: boolean;
  /** Takes the next step id, and puts it in the fingerprint. */
  reserve(name: string): number;
  /** Waits for a step's outcome. Only with a `request` is the driver asked to run it. */
  outcomeOf<T>(id: number, fn: () => T | Promise<T>, request?: { name: string; atomic: boolean }): Promise<T>;
}

interface Packed<Common> {
  readonly common: Common;
  /** Where each share begins, and the last ends: in `bytes`, or else in the outcome of the step that stored them. */
  readonly offsets: readonly number[];
  readonly bytes?: Uint8Array;
}

export class DriverSections {
  /** Whether the call now being made of the replay comes from inside a section. */
  isInside = false;
  /** By step id. */
  private readonly storedShares = new Map<number, Payload>();
  private readonly ids = new Set<number>();

  constructor(private readonly host: SectionHost) {}

  run<T>(name: string, work: (steps: Steps, id: number) => Promise<T>): { id: number; result: Promise<T> } {
    const { host } = this;
    const id = host.reserve(name);
    this.ids.add(id);
    if (!host.isDriver) return { id, result: host.outcomeOf(id, notInDriver) };
    let atomic = false;
    const steps = this.inside((options) => {
      atomic = options?.atomic ?? false;
    });
    const ended = (async () => work(steps, id))();
    const close = (): Promise<T> => {
      // A retry runs the section again, since its result may depend on more than its steps, such as a setting that has
      // changed.
      host.steps.mention({ again: true });
      // Stays atomic, so that a run that is cancelled while publishing still learns that it has published.
      return host.outcomeOf(id, () => ended, { name, atomic });
    };
    return { id, result: ended.then(close, close) };
  }

  async shareOut<Common, Share>(
    name: string,
    work: (steps: Steps) => Promise<Shares<Common, Share>>,
  ): Promise<SharedOut<Common, Share>> {
    const { id, result } = this.run(name, async (steps, id) => this.pack(await work(steps), id));
    const { common, offsets, bytes } = await result;
    return {
      common,
      count: offsets.length - 1,
      fetch: async (from, to, { blobs }) => {
        const bounds = offsets.slice(from, to + 1);
        const [start = 0, end = 0] = [bounds[0], bounds.at(-1)];
        if (start === end) return [];
        const own = await rangeOf(blobs, bytes ?? known(this.storedShares.get(FIRST_SHARES_ID + id)), start, end);
        return bounds.slice(1).map((next, at) => decodeValue(own.subarray(known(bounds[at]) - start, next - start)));
      },
    };
  }

  /** A section's error was thrown in the body, and so is no failed request. */
  isEndOfOne({ type, id }: RequestId): boolean {
    return type === "step" && this.ids.has(id);
  }

  /** Notes an outcome, and returns whether the replay should skip it. */
  passesOver({ request, result }: Outcome): boolean {
    if (request.type !== "step" || request.id < FIRST_SHARES_ID) return false;
    if (request.id < FIRST_INNER_ID && "value" in result) this.storedShares.set(request.id, result.value);
    return !this.host.isDriver;
  }

  /** As a step's outcome, the shares last as long as the run's other outcomes do, and a retry has them too. */
  private async pack<Common>({ common, shares }: Shares<Common, unknown>, id: number): Promise<Packed<Common>> {
    const encoded = shares.map(encodeValue);
    const offsets = [0];
    for (const { length } of encoded) offsets.push(known(offsets.at(-1)) + length);
    const bytes = new Uint8Array(known(offsets.at(-1)));
    for (const [index, share] of encoded.entries()) bytes.set(share, offsets[index]);
    if (bytes.length < FEW_BYTES) return { common, offsets, bytes };
    this.host.steps.mention({ again: true });
    await this.host.outcomeOf(FIRST_SHARES_ID + id, () => bytes, { name: "store splits", atomic: false });
    // Bytes are recorded as they are, after a header.
    const header = encodeValue(bytes).length - bytes.length;
    return { common, offsets: offsets.map((offset) => header + offset) };
  }

  /** The replay's steps, as a section has them. */
  private inside(onStep: (options: StepOptions | undefined) => void): Steps {
    const steps: Steps = new Proxy(this.host.steps, {
      get: (target, name) => {
        if (name === "inDriver") return (_: string, work: (steps: Steps) => unknown) => work(steps);
        const value: unknown = Reflect.get(target, name);
        if (typeof value !== "function") return value;
        return (...args: unknown[]) => {
          if (name === "step") onStep(args[3] as StepOptions | undefined);
          this.isInside = true;
          try {
            return Reflect.apply(value, target, args);
          } finally {
            this.isInside = false;
          }
        };
      },
    });
    return steps;
  }
}

async function rangeOf(blobs: Blobs, payload: Payload, start: number, end: number): Promise<Uint8Array> {
  if (!("key" in payload)) return payload.subarray(start, end);
  const bytes = await blobs.get(payload.key, { range: { start, end } });
  if (!bytes) throw new PermanentError(`${payload.key}, which says what each task is to read, is missing`);
  return bytes;
}

function notInDriver(): never {
  throw new Error("A task's replay was asked to run a part of the body that is the driver's");
}
