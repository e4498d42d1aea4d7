/**
 * A *rehearsal* goes through a program's source in the order that it would run, and runs none of it. It takes both sides
 * of each branch, goes twice round each loop, steps into the user's functions, and at each action steps into the
 * functions of its RDDs. On the way it notes who reads and who changes each variable and property that the body made.
 * Where it loses track it notes nothing, so it may miss a mistake but should not invent one.
 */
import type * as t from "@babel/types";
import type { Arm, Errand, Given, Jump, Moment, Read, Write } from "./accesses.ts";
import type { Modules } from "./modules.ts";
import type { Delivery, Reuse } from "./rdds.ts";
import { fileOf, isInPackage } from "./syntax.ts";
import { type Cell, type Draw, type Key, NO_TRACE, Scope, Thing, type Trace, traced, type Value } from "./values.ts";

/** About a third of a second. */
const MAX_STEPS = 300_000;
const MAX_DEPTH_READ = 4;

export class OutOfSteps extends Error {}

/** One call of a function. */
export interface Frame {
  readonly fn: t.Node | undefined;
  /** How many arms there were as it began. */
  readonly armsBefore: number;
  readonly results: { readonly value: Value; readonly arms: readonly Arm[] }[];
  readonly yields: Value[];
  /** What was pending when it first waited, and so handed back to its caller. */
  pendingAtWait?: readonly Errand[];
}

interface Part {
  readonly key?: Key | undefined;
  readonly keyText?: string | undefined;
  readonly isOfRecord?: boolean;
}

export class Rehearsal {
  readonly globals = new Scope(undefined, true, true);
  readonly frames: Frame[] = [{ fn: undefined, armsBefore: 0, results: [], yields: [] }];
  arms: readonly Arm[] = [];
  pending: readonly Errand[] = [];
  errand: Errand | undefined;
  given: Given | undefined;
  /** While it is above 0, what is read is idle. */
  idleDepth = 0;
  /** In a `catch`, or in the next round of a loop that has one. */
  isRetrying = false;
  /** The call whose result is thrown away, if that is the one being made. */
  discarded: t.Node | undefined;

  readonly programs: Value[] = [];
  /** The function of the one that is run. */
  body: t.Node | undefined;
  readonly errands: Errand[] = [];
  readonly givens: Given[] = [];
  readonly reuses: Reuse[] = [];
  readonly deliveries: Delivery[] = [];
  /** The draws that have gone to code that is not looked into, such as a database's client. */
  readonly handedOn: Draw[] = [];
  /** Those that the result of a query's function depends on, though it was not declared volatile. */
  readonly undeclaredDraws: Draw[] = [];
  /** Packages' objects that an errand has called for the effect, and the files of those that the body then asked. */
  readonly calledForEffect = new Set<Thing>();
  readonly suspectFiles = new Set<string>();

  #time = 0;
  #steps = 0;
  #isInPackage = false;
  #undo: (() => void)[] = [];

  constructor(
    readonly modules: Modules,
    /** The latest node of the user's own files, and the latest of any. */
    public site: t.Node,
    public node: t.Node = site,
  ) {}

  get frame(): Frame {
    return this.frames.at(-1) as Frame;
  }

  get isInPackage(): boolean {
    return this.#isInPackage;
  }

  get now(): Moment {
    return { time: this.#time++, site: this.site, arms: this.arms };
  }

  /** Moves on to a node. */
  at(node: t.Node): void {
    if (++this.#steps > MAX_STEPS) throw new OutOfSteps();
    if (fileOf(node) !== fileOf(this.node)) this.#isInPackage = isInPackage(fileOf(node));
    this.node = node;
    if (!this.#isInPackage) this.site = node;
  }

  make(about: Partial<Thing> = {}, ...traces: readonly Trace[]): Value {
    return traced(Object.assign(new Thing(!this.errand), about), ...traces);
  }

  constant(value: unknown): Value {
    return this.make({ constant: { value } });
  }

  list(items: readonly Value[], ...traces: readonly Trace[]): Value {
    const list = this.make({ kind: "array" }, ...traces);
    for (const [index, item] of items.entries()) {
      const cell = list.thing.cell(String(index));
      cell.value = item;
      item.thing.holder ??= cell;
    }
    return list;
  }

  scopeIn(outer: Scope, isFunction = false): Scope {
    return new Scope(outer, !this.errand, isFunction);
  }

  /** Takes one side of a branch. If that jumps away, all that follows is on the other side. */
  inArm(arm: Arm, work: () => Jump | undefined): Jump | undefined {
    const before = this.arms;
    this.arms = [...before, arm];
    const jump = work();
    this.arms = jump ? before : this.arms.filter((each) => each !== arm);
    return jump;
  }

  /** Both sides of the branches since `count` meet again, if they jumped no further than this. */
  meet(count: number, ...jumps: readonly Jump[]): void {
    this.arms = this.arms.filter(({ until }, index) => index < count || !until || !jumps.includes(until));
  }

  /** The body waits, so the actions that it has begun see its variables as they are now. */
  wait(): void {
    if (this.errand) return;
    this.frame.pendingAtWait ??= this.pending;
    this.pending = [];
  }

  /** For a callback, which runs at some later time. */
  later<T>(work: () => T): T {
    const { pending } = this;
    this.pending = [];
    const result = work();
    this.pending = pending;
    return result;
  }

  /** What an errand changes is noted and then undone, as the body never sees it. */
  onErrand<T>(method: string, work: (errand: Errand) => T): T {
    const { site, pending } = this;
    const errand: Errand = { method, began: this.now, reads: [], writes: [] };
    this.errands.push(errand);
    this.errand = errand;
    const result = work(errand);
    for (const undo of this.#undo.splice(0).reverse()) undo();
    [this.errand, this.given, this.pending] = [undefined, undefined, [...pending, errand]];
    this.at(site);
    return result;
  }

  read(cell: Cell, { key, keyText }: Part = {}, isUnsure = false): Trace {
    const { errand, given } = this;
    if (!cell.owner.isShared || cell.isTooBusy || (!errand && !cell.writes.some((write) => write.errand)))
      return NO_TRACE;
    const [isIdle, isByPackage] = [this.idleDepth > 0, this.#isInPackage];
    const about = { cell, key, keyText, errand, given, fn: this.frame.fn, isByPackage, isIdle, isUnsure };
    const read: Read = { ...this.now, ...about, isUsed: false, isHandedOn: false };
    cell.reads.push(read);
    errand?.reads.push(read);
    return { ...NO_TRACE, reads: [read] };
  }

  /** Of all of an object, and of the objects in it. */
  readAll(value: Value, depth = MAX_DEPTH_READ, seen = new Set<Thing>()): Trace {
    const { thing } = value;
    if (seen.has(thing) || thing.closure || thing.constant || thing.name) return value;
    seen.add(thing);
    this.#steps += thing.cells.size;
    const parts = depth > 0 ? thing.parts.map((part) => this.readAll(part, depth - 1, seen)) : [];
    return traced(thing, value, this.read(thing.whole), ...parts);
  }

  note(cell: Cell, how: Write["how"], value: Value, { key, keyText, isOfRecord = false }: Part = {}): void {
    if (!cell.owner.isShared) return;
    const { errand, given, pending } = this;
    const about = { cell, key, keyText, errand, given, fn: this.frame.fn, isByPackage: this.#isInPackage };
    const write: Write = { ...this.now, ...about, how, value, pending: errand ? [] : pending, isOfRecord };
    cell.writes.push(write);
    errand?.writes.push(write);
  }

  store(cell: Cell, value: Value): void {
    const before = { value: cell.value, isGuess: cell.isGuess };
    if (this.errand && cell.owner.isShared) this.#undo.push(() => Object.assign(cell, before));
    [cell.value, cell.isGuess] = [value, false];
    value.thing.holder ??= cell;
  }
}
