/**
 * The planner cuts a query into stages. It works from the scans upwards, and lets each piece of SQL run unchanged on
 * every partition if the distribution of its inputs suits it. Where it does not, the planner puts an exchange in.
 * Gathering the inputs in one task suits everything, so that is what each rule does when in doubt.
 *
 * It is pure: the query, the settings and the sizes measured so far go in, and the stages to run next come out.
 */
import type { Conf } from "../../../core/conf/settings.ts";
import { known } from "../../../core/known.ts";
import { quoteName, withTables } from "../../../data/sql/sql-text.ts";
import { keptBy } from "./estimates.ts";
import { Exchanges } from "./exchanges.ts";
import {
  asWhole,
  combined,
  evaluating,
  type Fragment,
  isWhole,
  narrowed,
  PLACE,
  projected,
  selectFrom,
  wrapped,
} from "./fragment.ts";
import { hashKeys } from "./hash-keys.ts";
import { placeJoin } from "./joins.ts";
import { type LogicalPlan, type Opaque, outerColumns, type Relation, type Scan, type Shared } from "./relation.ts";
import { placeSample } from "./samples.ts";
import { placeSetOperation } from "./set-operations.ts";
import { sharesOf } from "./shares.ts";
import { keepingOrder, placeSort } from "./sorts.ts";
import type { NextStages, ScanSize, Submitted } from "./stage.ts";
import { placeApply } from "./subqueries.ts";
import { placeTallied } from "./tallies.ts";
import { placeWindow } from "./windows.ts";

/** What an RDD or a table function is taken to hold, until it has been measured. */
const UNKNOWN_BYTES = 2 ** 30;
const GENERATED_BYTES = 2 ** 10;

/**
 * Counts a cost for each file, since thousands of tiny files are slow to read. Opening one takes as long as reading
 * this much, and the first few open in parallel.
 */
const FILE_BYTES = 2 ** 16;
const FREE_FILES = 16;

/** A task that only writes files may take this many times the usual share, which makes them about 128 MB. */
const TASKS_PER_FILE = 4;

export function planNext(
  query: LogicalPlan,
  scans: Readonly<Record<string, ScanSize>>,
  conf: Conf,
  submitted: readonly Submitted[],
  adapts: boolean,
): NextStages {
  const exchanges = new Exchanges(conf, { ...query.types, ...PLACE }, scans, submitted);
  const planner = new Planner(query, exchanges);
  const root = inFiles(exchanges, planner.place(query.root), query);
  const sql = withTables(planner.ctes, selectFrom(root, root.columns), "AS MATERIALIZED");
  return exchanges.next(planner.ctes.length > 0 ? wrapped(root, sql, root.columns) : root, query, adapts);
}

/** Without this, every task would write a small file to every folder. */
function inFiles(exchanges: Exchanges, root: Fragment, { files, outputs }: LogicalPlan): Fragment {
  if (!files || (!files.bytes && files.by.length === 0)) return root;
  if (isWhole(exchanges.settled(root))) return asWhole(root);
  const keys = exchanges.typed(outputs.filter(({ name }) => files.by.includes(name)).map(({ id }) => id));
  if (keys.length === 0) return exchanges.cut(root, { description: "kept, to be merged into files" });
  const isHashable = hashKeys(keys).length > 0;
  if (root.isOrdered || (files.maySplit && !isHashable) || sharesOf(root.spreads, exchanges).length === 1) return root;
  const grouped = exchanges.grouped(root, keys, "for their folders");
  const [input] = grouped.inputs;
  if (input?.stage === undefined || grouped.from !== input.name) return grouped;
  const splitting = files.maySplit && { skewed: input, most: TASKS_PER_FILE * exchanges.taskBytes };
  return { ...grouped, spreads: grouped.spreads.map((each) => ({ ...each, ...splitting, isLargestFirst: true })) };
}

export class Planner {
  /** In a query of one task, the shared relations. */
  readonly ctes: [name: string, sql: string][] = [];
  /** Relations that a rule has placed already. */
  readonly placed = new Map<Relation, Fragment>();
  readonly #shared = new Map<string, Fragment>();
  readonly #isOneTask: boolean;

  constructor(
    private readonly query: LogicalPlan,
    readonly exchanges: Exchanges,
  ) {
    this.#isOneTask = Object.values(exchanges.scans).every((size) => this.#fitsOneTask(size));
  }

  place(relation: Relation): Fragment {
    return this.placed.get(relation) ?? this.#place(relation);
  }

  #place(relation: Relation): Fragment {
    const { exchanges } = this;
    const { columns } = relation;
    switch (relation.kind) {
      case "scan":
        return this.#scan(relation);
      case "shared":
        return this.#readShared(relation);
      case "filter": {
        const input = evaluating(this.place(relation.input), relation.conditions);
        // DuckDB moves no condition below an offset.
        if (relation.isFence) return wrapped(input, `${selectFrom(input, columns)} OFFSET 0`, columns);
        const where = [...input.where, ...relation.conditions.map(({ sql }) => sql)];
        return narrowed({ ...input, where, columns }, keptBy(relation.conditions));
      }
      case "project":
        return projected(this.place(relation.input), columns, relation.definitions);
      case "window":
        return placeWindow(exchanges, relation, this.place(relation.input));
      case "aggregate":
        return placeTallied(exchanges, relation, this.place(relation.input));
      case "sample":
        return placeSample(exchanges, relation, this.place(relation.input));
      case "join":
        return this.#meeting(relation, relation.left, /SEMI|ANTI/.test(relation.type), (left, kept) =>
          placeJoin(exchanges, { ...relation, columns: kept }, left, this.place(relation.right)),
        );
      case "apply":
        return this.#meeting(relation, relation.input, relation.use.as !== "lateral", (input, kept) =>
          placeApply(this, { ...relation, columns: kept }, input),
        );
      case "setOperation":
        return placeSetOperation(exchanges, relation, this.#placeAll(relation.inputs));
      case "sort":
        return placeSort(exchanges, relation, this.place(relation.input));
      case "opaque":
        return this.#opaque(relation);
    }
  }

  /** Places a relation that brings another table to the rows of `first`. */
  #meeting(
    relation: Relation,
    first: Relation,
    keepsOrder: boolean,
    meet: (input: Fragment, columns: readonly string[]) => Fragment,
  ): Fragment {
    const input = this.place(first);
    const mayLoseOrder = keepsOrder && input.isOrdered && !this.#isOneTask && outerColumns(relation).length === 0;
    return mayLoseOrder ? keepingOrder(this.exchanges, input, relation.columns, meet) : meet(input, relation.columns);
  }

  #placeAll(relations: readonly Relation[]): Fragment[] {
    return relations.map((relation) => this.place(relation));
  }

  #fitsOneTask({ partitions, bytes = Infinity, staysSplit }: ScanSize): boolean {
    return partitions === 1 && bytes <= this.exchanges.smallBytes && !staysSplit;
  }

  #scan({ name, columns }: Scan): Fragment {
    const size = known(this.exchanges.scans[name]);
    const inputs = [{ name }];
    return {
      ...combined([], name, columns),
      inputs,
      spreads: this.#fitsOneTask(size) ? [] : [{ by: "partition", inputs }],
      // An RDD's functions may draw random numbers.
      isVolatile: size.bytes === undefined,
      reads: size.staysSplit
        ? Infinity
        : (size.bytes ?? Infinity) + Math.max(0, (size.files ?? 0) - FREE_FILES) * FILE_BYTES,
      bytes: size.bytes ?? UNKNOWN_BYTES,
    };
  }

  /** It is computed once, so that its readers agree even on random numbers and on how sums were rounded. */
  #readShared({ name, source, names, columns }: Shared): Fragment {
    const stored = this.#shared.get(source) ?? this.#store(source);
    this.#shared.set(source, stored);
    const items = columns.map((id) => `${names[id]} AS ${id}`);
    if (this.#isOneTask) return wrapped(stored, selectFrom(stored, items), columns);
    // Each reader has its own share of it, and so its own name for it.
    const inputs = stored.inputs.map((input) => ({ ...input, name }));
    const own: Fragment = { ...stored, from: name, inputs, spreads: [{ by: "partition", inputs }] };
    return this.exchanges.settled(wrapped(own, selectFrom(own, items), columns));
  }

  #store(source: string): Fragment {
    const fragment = this.place(known(this.query.shared[source]));
    if (!this.#isOneTask) return this.exchanges.cut(fragment, { description: "kept, to be read more than once" });
    this.ctes.push([source, selectFrom(fragment, fragment.columns)]);
    return { ...fragment, from: quoteName(source), where: [] };
  }

  #opaque(opaque: Opaque): Fragment {
    const { exchanges } = this;
    const { isRowwise, keys, reason } = opaque;
    const inputs = this.#placeAll(opaque.inputs).map((input) => {
      if (keys) return exchanges.grouped(input, exchanges.typed(keys), `for ${reason}`);
      return isRowwise ? input : exchanges.gathered(input, `for ${reason}`);
    });
    const tables = opaque.tables.map(({ name, columns }, index) => {
      const items = columns.map((column) => `${column.id} AS ${quoteName(column.name)}`);
      return [name, selectFrom(known(inputs[index]), items)] as const;
    });
    const from = `(${withTables(tables, opaque.sql)}) AS of_${opaque.ids[0]}(${opaque.ids.join(", ")})`;
    const fragment = combined(inputs, from, opaque.columns);
    const bytes = fragment.bytes + GENERATED_BYTES;
    const isOrdered = opaque.sql.includes("ORDER BY ") || inputs.some((input) => input.isOrdered);
    const spreads = inputs.flatMap((input) => input.spreads);
    return evaluating({ ...fragment, spreads, bytes, isRepeatable: !opaque.reason, isOrdered }, [opaque]);
  }
}
