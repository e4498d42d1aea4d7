import { AsyncLocalStorage } from "node:async_hooks";
import type { Views } from "../../api/rdd/views.ts";

// If the body has moved on by the time an action submits a job, the job's functions come from a second replay, whose
// body is *held* (paused) where the action began. That replay gets only the outcomes that its actions are waiting for.
// It never makes the body's later requests, so counting ids itself would give wrong ones. It copies them from its
// *guide*, the replay that has seen everything and noted each action's ids.

type IdKind = "rdd" | "shuffle" | "job" | "step" | "innerStep";

export interface Ids {
  readonly counts: Readonly<Record<IdKind | "action", number>>;
  readonly programIds: Readonly<Views["programIds"]>;
}

interface Owner {
  /** Actions are numbered in the order begun. */
  readonly id: number;
  /** How many outcomes the program had been given then. */
  readonly view: number;
}

/** Work that belongs to no action belongs to the body. */
const BODY = { id: -1, view: undefined };
const owners = new AsyncLocalStorage<Owner | typeof BODY>();

/** Follows whose work is running, until the function that it returns is called. */
export function followOwners(resume: () => void): () => void {
  owners.run(BODY, resume);
  // An enabled AsyncLocalStorage slows every promise in the thread.
  return () => owners.disable();
}

export function isActionWork(): boolean {
  return (owners.getStore() ?? BODY) !== BODY;
}

/** The number of the action whose work is running. */
export function currentAction(): number | undefined {
  return isActionWork() ? owners.getStore()?.id : undefined;
}

/** One replay's ids, and how far its body has come. */
export class ActionViews implements Views {
  /** Present once the body has been held. */
  guide: ActionViews | undefined;
  readonly programIds = { accumulator: 0, action: 0, lazy: 0 };
  private readonly counts = { action: 0, rdd: 0, shuffle: 0, job: 0, step: 0, innerStep: 0 };
  /** By owner and kind. */
  private readonly given = new Map<string, number[]>();
  private held: (() => void)[] | undefined;
  private wokenAt = 0;
  /** For what the guide never asked for. No outcome has such an id. */
  private lastUnknownId = 0;

  constructor(
    private readonly replay: { readonly position: number },
    private readonly heldAt: (view: number) => Promise<Views>,
  ) {}

  get current(): number | undefined {
    return owners.getStore()?.view;
  }

  get isHeld(): boolean {
    return this.held !== undefined;
  }

  asAction<T>(perform: () => T): T {
    if (isActionWork()) return perform();
    return owners.run({ id: this.counts.action++, view: this.replay.position }, perform);
  }

  get ids(): Ids {
    return { counts: { ...this.counts }, programIds: { ...this.programIds } };
  }

  /** Continues from another replay's ids, so that none is used twice. */
  goOnFrom({ counts, programIds }: Ids): void {
    Object.assign(this.counts, counts);
    Object.assign(this.programIds, programIds);
  }

  peekId(kind: IdKind): number {
    if (!this.guide) return this.counts[kind];
    const key = keyOf(kind);
    const copied = this.isHeld && !isActionWork() ? undefined : this.guide.given.get(key);
    return copied?.[this.given.get(key)?.length ?? 0] ?? this.lastUnknownId - 1;
  }

  nextId(kind: IdKind): number {
    const [id, key] = [this.peekId(kind), keyOf(kind)];
    this.counts[kind]++;
    this.lastUnknownId = Math.min(this.lastUnknownId, id);
    if (!this.given.get(key)?.push(id)) this.given.set(key, [id]);
    return id;
  }

  wake(resume: () => void): void {
    if (this.held) {
      this.held.push(resume);
      return;
    }
    this.wokenAt = this.replay.position;
    resume();
  }

  async at(view: number): Promise<Views> {
    return this.wokenAt > view ? this.heldAt(view) : this;
  }

  hold(guide: ActionViews): void {
    this.guide = guide;
    this.held ??= [];
  }

  /** Resumes a held body, and delivers the results that it missed. After that it no longer serves as a view. */
  letGo(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const resume of held) resume();
  }
}

function keyOf(kind: IdKind): string {
  return `${(owners.getStore() ?? BODY).id} ${kind}`;
}
