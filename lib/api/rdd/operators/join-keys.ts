import { PermanentError } from "../../../core/errors.ts";
import type { Runtime, TaskScope } from "../../../core/runtime.ts";
import { Kind, kindOf } from "../../../data/codec/kinds.ts";
import type { KeyWatch } from "../../../data/shuffle/join-terms.ts";
import type { Node } from "../node.ts";
import type { Builder } from "../plan.ts";

/**
 * Keys from different families are never equal. Null and undefined are in none, since they say nothing about a side's
 * key type.
 */
const FAMILIES: readonly (readonly [name: string, ...kinds: Kind[]])[] = [
  ["strings", Kind.string],
  ["numbers", Kind.number, Kind.bigint],
  ["booleans", Kind.boolean],
  ["dates", Kind.date],
  ["arrays", Kind.array],
  ["objects", Kind.object, Kind.bareObject],
  ["bytes", Kind.typedArray],
];
/** The key itself, and then the first parts of a compound one. */
const PLACES = 8;
const KEYS_LOOKED_AT = 200;

type Side = 0 | 1;

const unchecked = new WeakMap<Node, JoinKeys>();

/**
 * Refuses a join whose sides cannot match, such as `"1"` and `1`. Such keys go to different partitions, so no single
 * task sees both. Instead, each task counts the kinds of key that it sees in accumulators. Their ids are negative, to
 * avoid the program's own.
 */
export class JoinKeys {
  readonly #what: string;
  #rddId = 0;

  constructor({ name, callSite }: Builder) {
    this.#what = `${name} at ${callSite}`;
  }

  /** Called for each node of a job that has ended, before anything is done with the job's result. */
  static check(node: Node, runtime: Runtime): void {
    const keys = unchecked.get(node);
    if (keys?.check(runtime)) unchecked.delete(node);
  }

  /** Takes its ids from the join's node, which it gives back. */
  of<T>(node: Node<T>): Node<T> {
    this.#rddId = node.id;
    unchecked.set(node, this);
    return node;
  }

  /** Looks at the first keys of each side, and at the first match, so that a join with any match is never refused. */
  watch(task: TaskScope): KeyWatch {
    let [lefts, rights, hasMatched] = [0, 0, false];
    return (key, side) => {
      if (hasMatched) return;
      hasMatched = side === "both";
      if (hasMatched || (side === "left" && lefts++ < KEYS_LOOKED_AT)) this.#note(task, 0, key);
      if (hasMatched || (side === "right" && rights++ < KEYS_LOOKED_AT)) this.#note(task, 1, key);
    };
  }

  /**
   * Looks at the first keys that each map task sends. `take` may run only one reducer, and that one may get no keys of
   * one side.
   */
  ofSide(side: Side): (task: TaskScope) => (key: unknown) => void {
    return (task) => {
      let left = KEYS_LOOKED_AT;
      return (key) => {
        if (left-- > 0) this.#note(task, side, key);
      };
    };
  }

  #note(task: TaskScope, side: Side, key: unknown): void {
    for (const [place, part] of [key, ...partsOf(key)].slice(0, PLACES).entries()) {
      const kind = kindOf(part, "");
      const family = FAMILIES.findIndex((each) => each.includes(kind));
      if (family >= 0) task.accumulators.set(this.#idOf(side, place, family), 1);
    }
  }

  /** Whether both sides have been seen. */
  private check(runtime: Runtime): boolean {
    const seen = (side: Side, place: number): string[] =>
      FAMILIES.filter((_, family) => runtime.accumulated(this.#idOf(side, place, family)) > 0).map(([name]) => name);
    for (let place = 0; place < PLACES; place++) {
      const [left, right] = [seen(0, place), seen(1, place)];
      if (left.length === 0 || right.length === 0) {
        if (place === 0) return false;
      } else if (!left.some((name) => right.includes(name))) {
        throw new PermanentError(
          `The ${this.#what} matches nothing: its keys ${place === 0 ? "are" : "hold"} ${left.join(" and ")} on the ` +
            `left, and ${right.join(" and ")} on the right. Convert one side's keys, as with Number(key) or String(key).`,
        );
      }
    }
    return true;
  }

  #idOf(side: Side, place: number, family: number): number {
    return -1 - (((2 * this.#rddId + side) * PLACES + place) * FAMILIES.length + family);
  }
}

function partsOf(key: unknown): readonly unknown[] {
  if (Array.isArray(key)) return key.slice(0, PLACES);
  const kind = kindOf(key, "");
  if (kind !== Kind.object && kind !== Kind.bareObject) return [];
  return Object.keys(key as object)
    .sort()
    .map((name) => Reflect.get(key as object, name));
}
