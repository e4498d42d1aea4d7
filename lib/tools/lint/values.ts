import type * as t from "@babel/types";
import type { Read, Write } from "./accesses.ts";
import type { Lineage } from "./rdds.ts";

// What stands for a program's values while it is rehearsed. Nothing is known of most of them but where they came from.

/** A call that gives a task a random value. */
export interface Draw {
  readonly site: t.Node;
  /** The RDD whose function made it. */
  readonly rdd: object | undefined;
  /** A cipher has taken it. Each copy of a record may well have a nonce of its own. */
  isNonce?: boolean;
}

/** What a value depends on. */
export interface Trace {
  /** It comes from the record that a task is working on. */
  readonly isRecord: boolean;
  readonly reads: readonly Read[];
  /** Those of the reads that it was worked out from, as by adding, and not just handed on from. */
  readonly operands: readonly Read[];
  readonly draws: readonly Draw[];
}

export interface Value extends Trace {
  readonly thing: Thing;
}

export const NO_TRACE: Trace = { isRecord: false, reads: [], operands: [], draws: [] };
const MAX_TRACED = 24;
const MAX_WRITES = 50;
const MAX_READS = 400;

export function traced(thing: Thing, ...traces: readonly Trace[]): Value {
  let { isRecord, reads, operands, draws } = NO_TRACE;
  for (const trace of traces) {
    isRecord ||= trace.isRecord;
    reads = both(reads, trace.reads);
    operands = both(operands, trace.operands);
    draws = both(draws, trace.draws);
  }
  return { thing, isRecord, reads, operands, draws };
}

/** What a service answers seldom depends on the number or the id that its request was given. */
export function awaited(value: Value): Value {
  return value.thing.isFromOutside ? { ...traced(value.thing), isRecord: value.isRecord } : value;
}

function both<T>(some: readonly T[], more: readonly T[]): readonly T[] {
  if (some.length === 0 || more.length === 0) return some.length === 0 ? more : some;
  return [...new Set([...some, ...more])].slice(-MAX_TRACED);
}

/** A property's name, or the value that picks it. */
export type Key = string | Value;

export interface Closure {
  readonly node: t.Function | t.Class;
  readonly scope: Scope;
}

export type Native = (args: readonly Value[], node: t.Node) => Value;

/** An object, a function or a primitive. */
export class Thing {
  kind: "array" | "map" | "set" | "date" | "object" | "context" | "queries" | undefined;
  constant: { readonly value: unknown } | undefined;
  closure: Closure | undefined;
  native: Native | undefined;
  lineage: Lineage | undefined;
  /** For the context of queries: what `db.function` has been given, by name. */
  functions: Map<string | undefined, Lineage["functions"][number]> | undefined;
  prototype: Thing | undefined;
  /** For a global or an import that is not looked into, such as `Math.random`. */
  name: string | undefined;
  /** The file of the package that it is from, or that made it, while that package is not looked into. */
  packageFile: string | undefined;
  /** Code that is not looked into has returned it. */
  isFromOutside = false;
  /** The program's functions that such code was given, and may have kept in it, as a schema keeps its transforms. */
  callbacks: readonly Value[] = [];
  /** The first variable or property that held it. */
  holder: Cell | undefined;
  readonly cells = new Map<string | Thing, Cell>();
  #whole: Cell | undefined;
  #unnamed: Cell | undefined;

  /** What the body makes is shared: every executor has a copy, which outlives a task. */
  constructor(public isShared: boolean) {}

  /** Changes with any of its parts. */
  get whole(): Cell {
    this.#whole ??= new Cell(undefined, this);
    return this.#whole;
  }

  /** Changes with any part whose name is not known, and so may be any. */
  get unnamed(): Cell {
    this.#unnamed ??= new Cell(undefined, this);
    return this.#unnamed;
  }

  cell(key: Key): Cell {
    const id = typeof key === "string" ? key : key.thing;
    const cell = this.cells.get(id) ?? new Cell(typeof key === "string" ? key : undefined, this);
    this.cells.set(id, cell);
    return cell;
  }

  /** What the program has put in it. */
  get parts(): Value[] {
    return [...this.cells.values()].flatMap(({ value, isGuess }) => (value && !isGuess ? [value] : []));
  }

  /** Whether more is known of it than that it exists. */
  get isKnown(): boolean {
    return Boolean(this.kind ?? this.closure ?? this.native ?? this.lineage ?? this.packageFile);
  }
}

/** A variable or a property. */
export class Cell {
  value: Value | undefined;
  /** Nothing was seen to be put here, so its value was made up when it was first read. */
  isGuess = false;
  getter: Value | undefined;
  readonly reads: Read[] = [];
  readonly writes: Write[] = [];

  constructor(
    readonly key: string | undefined,
    readonly owner: Thing | Scope,
  ) {}

  /** The rules compare every read with every change, so one that has too many is not judged. */
  get isTooBusy(): boolean {
    return this.writes.length > MAX_WRITES || this.reads.length > MAX_READS;
  }

  /** As the program would write it. */
  get name(): string {
    const keys: (string | undefined)[] = [];
    for (let cell: Cell | undefined = this; cell && keys.length < 8; ) {
      const owner: Thing | Scope = cell.owner;
      keys.unshift(cell.key);
      if (owner instanceof Thing && owner.name) keys.unshift(owner.name);
      cell = owner instanceof Thing && !owner.name ? owner.holder : undefined;
    }
    return keys.filter((key) => key !== undefined && !/^\d/.test(key)).join(".") || "an object";
  }
}

export class Scope {
  readonly variables = new Map<string, Cell>();

  constructor(
    readonly outer: Scope | undefined,
    readonly isShared: boolean,
    /** `var` declares here. */
    readonly isFunction = false,
  ) {}

  find(name: string): Cell | undefined {
    return this.variables.get(name) ?? this.outer?.find(name);
  }

  declare(name: string, value?: Value): Cell {
    const cell = this.variables.get(name) ?? new Cell(name, this);
    this.variables.set(name, cell);
    cell.value = value ?? cell.value;
    if (value && name !== "this") value.thing.holder ??= cell;
    return cell;
  }

  get ofFunction(): Scope {
    return this.isFunction || !this.outer ? this : this.outer.ofFunction;
  }
}
