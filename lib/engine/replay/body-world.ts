import { descendsFrom, type SharedThread } from "./shared-thread.ts";
import { isInStep } from "./step-context.ts";

/** The body's replacements for everything that would differ between replays, such as the time. */
export interface BodyWorld {
  readonly now: number;
  readonly elapsedMs: number;
  readonly sharedThread?: SharedThread;
  random(): number;
  /** Called when the body does what no replay could repeat. It throws, unless the bundle is still loading. */
  refuse(what: string): void;
  /** Stands between the program and one of `crypto`'s random functions, which `call` calls with `args`. */
  draw(what: string, args: readonly unknown[], call: () => unknown): unknown;
  /** Called when no microtask is waiting. True if that ends the bundle's loading, so that the body now begins. */
  endLoading(): boolean;
  /** Whether the code that is calling now is a package's. */
  isCalledByPackage(): boolean;
}

let open: BodyWorld | undefined;

/** The world of the body that is running now. In a task or a step there is none. */
export function currentWorld(): BodyWorld | undefined {
  if (!open || isInStep()) return undefined;
  return open.sharedThread && !descendsFrom(open) ? undefined : open;
}

export function setWorld(world: BodyWorld | undefined): void {
  open = world;
}
