// Seeded random queries over the tables of `differential.ts`. Each has one right answer, whatever order rows are read in.
import { seededRandom } from "../../../lib/engine/replay/seeded-random.ts";
import { RARE, type RareKind } from "./rare-kinds.ts";

export type Kind = "int" | "num" | "text" | "date" | RareKind;

export interface Field {
  readonly sql: string;
  readonly kind: Kind;
}

interface Query {
  readonly sql: string;
  readonly fields: readonly Field[];
}

export type Catalog = Readonly<Record<string, readonly Field[]>>;

/** Also the tables' column names, so that aliases hide columns. */
const NAMES = ["k", "j", "v", "s", "d", "x", "y", "z"];

export function randomQuery(seed: number, catalog: Catalog): { sql: string; isOrdered: boolean } {
  const writer = new Writer(seededRandom(`query ${seed}`), { ...catalog });
  const ctes = writer.times(writer.chance(0.15) ? writer.upTo(2) : 0, (index) => writer.cte(`w${index}`));
  const { sql, fields } = writer.query(writer.pick([1, 1, 1, 2]), []);
  const isOrdered = writer.chance(0.3);
  const body = isOrdered ? `from (${sql}) ${writer.totalOrder(fields)}${writer.limit(0.4)}` : sql;
  return { sql: ctes.length > 0 ? `with recursive ${ctes.join(", ")} ${body}` : body, isOrdered };
}

const asText = ({ sql, kind }: Field) => RARE[kind]?.text?.(sql) ?? `${sql}::varchar`;

class Writer {
  #aliases = 0;

  constructor(
    readonly random: () => number,
    readonly catalog: Record<string, readonly Field[]>,
  ) {}

  chance(odds: number) {
    return this.random() < odds;
  }

  upTo(most: number) {
    return 1 + Math.floor(this.random() * most);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.upTo(choices.length) - 1];
  }

  either<T>(...choices: (() => T)[]): T {
    return this.pick(choices)();
  }

  times<T>(count: number, make: (index: number) => T): T[] {
    return Array.from({ length: count }, (_, index) => make(index));
  }

  cte(name: string) {
    const { sql, fields } = this.query(this.pick([0, 0, 1]), []);
    if (this.chance(0.9)) {
      this.catalog[name] = fields;
      return `${name} as (${sql})`;
    }
    const start = `select distinct k from ${this.pick(["a", "b"])} where k < 3`;
    this.catalog[name] = [{ sql: "k", kind: "int" }];
    return `${name}(k) as (${start} union select k + 2 from ${name} where k < 6)`;
  }

  query(depth: number, outer: readonly Field[], kinds?: readonly Kind[]): Query {
    if (depth === 0 || this.chance(0.87)) return this.select(depth, outer, kinds);
    const left = this.select(depth - 1, outer, kinds);
    const operator = this.pick([
      "union all",
      "union all",
      "union",
      "intersect",
      "except",
      "intersect all",
      "except all",
    ]);
    const right = this.query(
      depth - 1,
      outer,
      left.fields.map(({ kind }) => kind),
    );
    return { sql: `(${left.sql}) ${operator} (${right.sql})`, fields: left.fields };
  }

  select(depth: number, outer: readonly Field[], kinds?: readonly Kind[]): Query {
    const from = this.from(depth, outer);
    const own = from.fields;
    const conditions = [
      ...(outer.length > 0 && this.chance(0.85) ? [this.equality(own, outer)] : []),
      ...(this.chance(0.5) ? [this.condition(own.concat(this.chance(0.3) ? outer : []), depth)] : []),
    ];
    const where = conditions.length > 0 ? ` where ${conditions.join(" and ")}` : "";
    const wanted = kinds ?? this.times(this.upTo(3), () => this.pick(own).kind);
    const names = NAMES.toSorted(() => this.random() - 0.5);
    const fields = wanted.map((kind, index) => ({ sql: names[index], kind }));
    const shape = this.random();
    const { items, rest } =
      shape < 0.4 ? this.grouping(own, wanted, depth) : this.plain(own, wanted, depth, shape < 0.6);
    const list = items.map((item, index) => `${item} as ${names[index]}`).join(", ");
    const tail = this.chance(0.12) ? ` ${this.totalOrder(fields)}${this.limit(0.8)}` : "";
    const distinct = this.chance(0.12) ? "distinct " : tail && this.chance(0.3) ? `distinct on (${names[0]}) ` : "";
    // One DuckDB loses a correlated subquery's grand total under `distinct`, so it is no judge of that.
    const isMisjudged = outer.length > 0 && /group by (rollup|cube)/.test(rest);
    return { sql: `select ${isMisjudged ? "" : distinct}${list} from ${from.sql}${where}${rest}${tail}`, fields };
  }

  plain(own: readonly Field[], kinds: readonly Kind[], depth: number, hasWindows: boolean) {
    const items = kinds.map((kind) => {
      if (hasWindows && this.chance(0.6)) return this.window(own, kind);
      if (depth > 0 && this.chance(0.12)) return this.scalar(own, kind, depth);
      return kind === "int" && this.chance(0.04) ? `unnest([${this.value(own, kind)}, 1])` : this.value(own, kind);
    });
    const qualifies = hasWindows && this.chance(0.3);
    return {
      items,
      rest: qualifies ? ` qualify rank() over (${this.partition(own)} order by ${this.pick(own).sql}) <= 2` : "",
    };
  }

  grouping(own: readonly Field[], kinds: readonly Kind[], depth: number) {
    const keys = this.times(this.pick([0, 1, 1, 1, 2, 2]), () => {
      const { kind, sql } = this.pick(own);
      return { kind, sql: this.chance(0.75) ? sql : this.value(own, kind) };
    });
    const list = keys.map(({ sql }) => sql).join(", ");
    const sets = [`rollup (${list})`, `cube (${list})`, `grouping sets ((${list}), (${keys[0]?.sql}), (${list}))`];
    const hasSets = keys.length > 0 && this.chance(0.15);
    const items = kinds.map((kind) => {
      const key = keys.find((each) => each.kind === kind && this.chance(0.6));
      if (!key && this.chance(0.1)) return `max(${this.aggregate(own, kind)}) over ()`;
      if (!key && depth > 0 && this.chance(0.05)) return this.scalar([], kind, depth);
      return (
        key?.sql ?? (hasSets && kind === "int" && this.chance(0.3) ? `grouping(${list})` : this.aggregate(own, kind))
      );
    });
    const groups = hasSets ? this.pick(sets) : this.chance(0.2) ? "all" : list;
    const least = depth > 0 && this.chance(0.3) ? this.scalar(keys, "int", depth) : this.constant("int");
    const having = this.chance(0.25) ? ` having ${this.aggregate(own, "int")} ${this.comparison()} ${least}` : "";
    return { items, rest: `${groups && ` group by ${groups}`}${having}` };
  }

  aggregate(own: readonly Field[], kind: Kind): string {
    const [value, any, int] = [this.value(own, kind), this.pick(own).sql, this.value(own, "int")];
    const filter = this.chance(0.15) ? ` filter (${this.condition(own, 0)})` : "";
    const forAll = [
      `min(${value})`,
      `max(${value})`,
      `quantile_disc(${value}, ${this.pick(["0.4", "0", "-0.3", "0.75::double"])})`,
      `first(${value} order by ${value})`,
      `any_value(${value} order by ${any}${this.direction()}, ${value})`,
      `mode(${value} order by ${any}${this.direction()}, ${value})`,
    ];
    const exact = {
      int: [
        "count(*)",
        `count(${any})`,
        `sum(${value})`,
        `count(distinct ${any})`,
        `sum(distinct ${value})`,
        `bit_xor(${value})`,
        `count(distinct (${any}, ${value}))`,
        `regr_count(${int}, ${value})`,
      ],
      num: [`sum(${value})`, `sum(distinct ${value})`],
      text: [
        `string_agg(${this.pick(["", "distinct "])}${value}, '' order by ${value})`,
        `arg_max(${value}, ${value})`,
        `median(${value})`,
      ],
      date: [`median(${value})`],
    }[kind] ?? [
      ...(RARE[kind].aggregates?.(value) ?? []),
      `arg_min(${value}, ${value})`,
      `arg_max(${value}, (${any}, ${value}))`,
      `last(${value} order by ${any}${this.direction()}, ${value})`,
    ];
    // Which value these pick may be a tie, so they give only what is true of any.
    if (kind === "int" && this.chance(0.15)) {
      return this.pick([
        `histogram(${any})${filter}[mode(${any})${filter}]`,
        `cardinality(histogram(${any})${filter})`,
        `len(approx_top_k(${any}, 99)${filter})`,
        `(any_value(${any})${filter} is null)::int`,
        `len(list(distinct ${any})${filter})`,
      ]);
    }
    if (kind !== "num" || this.chance(0.5)) return this.pick([...forAll, ...exact, ...exact]) + filter;
    const rounded = this.pick([
      `avg(${value})`,
      `avg(${int})`,
      `stddev_pop(${value})`,
      `median(${int})`,
      `avg(distinct ${int})`,
      `quantile_cont(${value}, 0.3)`,
      `regr_avgx(${int}, ${value})`,
    ]);
    return `floor(${rounded}${filter} * 4 + 0.123456) / 4`;
  }

  window(own: readonly Field[], kind: Kind) {
    const value = this.value(own, kind);
    const order = `order by ${this.pick(own).sql}${this.direction()}`;
    if (this.chance(0.3)) return this.overAllRows(own, kind, order);
    const ranks = kind === "int" ? ["rank()", "dense_rank()", "count(*)", `sum(${value})`] : [];
    const call = this.pick([`min(${value})`, `max(${value})`, ...ranks]);
    return `${call} over (${this.partition(own)} ${call.includes("rank") || this.chance(0.5) ? order : ""})`;
  }

  overAllRows(own: readonly Field[], kind: Kind, order: string) {
    const value = this.value(own, kind);
    // Rows that tie in this are alike.
    const total = `order by ${own.map(({ sql }) => sql).join(", ")}`;
    const calls = {
      int: [
        `row_number() over (${total})`,
        `ntile(${this.upTo(9)}${this.pick(["", "::int", " + 1"])}) over (${total})`,
        `sum(${value}) over (${total} rows unbounded preceding)`,
        `sum(${value}) over (${total} rows between ${this.upTo(4)} preceding and ${this.pick(["current row", "1 preceding", "30 following"])})`,
        `dense_rank() over (${order})`,
        `count(distinct ${value}) over ()`,
      ],
      num: [
        `floor(${this.pick(["percent_rank()", "cume_dist()", `avg(${value})`])} over (${order}) * 4 + 0.123456) / 4`,
      ],
    }[kind];
    const shifted = `${this.pick(["lag", "lead"])}(${value}${this.pick(["", ", 2", ", -1", ", 25"])}) over (${total})`;
    return this.pick([
      ...(calls ?? []),
      shifted,
      `quantile_disc(${value}, 0.5) over ()`,
      `min(${value}) over (${order})`,
    ]);
  }

  partition(own: readonly Field[]) {
    return this.chance(0.85) ? `partition by ${this.times(this.upTo(2), () => this.pick(own).sql).join(", ")}` : "";
  }

  from(depth: number, outer: readonly Field[]): Query {
    let left = this.table(depth, outer);
    for (let joins = this.pick(depth > 0 ? [0, 0, 1, 1, 1, 2] : [0, 0, 0, 1]); joins > 0; joins--) {
      left = this.join(left, depth);
    }
    return left;
  }

  join(left: Query, depth: number): Query {
    const lateral = this.chance(0.08);
    const right = lateral ? this.lateral(left.fields, depth) : this.table(depth, []);
    const fields = [...left.fields, ...right.fields];
    if (lateral) return { sql: `${left.sql} ${this.pick(["join", "left join"])} ${right.sql} on true`, fields };
    const type = this.pick(["inner", "inner", "inner", "left", "left", "right", "full", "semi", "anti"]);
    const visible = /semi|anti/.test(type) ? left.fields : fields;
    const shared = (side: Query) =>
      side.fields.filter(({ sql, kind }) => /\bk$/.test(sql) && kind === "int").length === 1;
    if (shared(left) && shared(right) && this.chance(0.25)) {
      const merged = visible.filter(({ sql }) => sql !== "k").concat({ sql: "k", kind: "int" });
      return { sql: `${left.sql} ${type} join ${right.sql} using (k)`, fields: merged };
    }
    const on = [
      ...this.times(this.pick([1, 1, 1, 1, 2, 0]), () => this.equality(left.fields, right.fields)),
      ...(this.chance(0.3) ? [this.condition(fields, 0)] : []),
    ];
    const condition = on.join(" and ") || `${this.value(left.fields, "int")} + 4 < ${this.value(right.fields, "int")}`;
    return { sql: `${left.sql} ${type} join ${right.sql} on ${condition}`, fields: visible };
  }

  lateral(outer: readonly Field[], depth: number): Query {
    const alias = `t${++this.#aliases}`;
    if (depth === 0 || this.chance(0.4)) {
      const list = `[${this.value(outer, "int")}, 2][1:${this.value(outer, "int")}]`;
      return { sql: `unnest(${list}) ${alias}(u)`, fields: [{ sql: `${alias}.u`, kind: "int" }] };
    }
    const { sql, fields } = this.select(0, outer);
    return {
      sql: `lateral (${sql}) ${alias}`,
      fields: fields.map((field) => ({ ...field, sql: `${alias}.${field.sql}` })),
    };
  }

  table(depth: number, outer: readonly Field[]): Query {
    const alias = `t${++this.#aliases}`;
    const name = this.pick(Object.keys(this.catalog).flatMap((each) => (each[0] === "w" ? [each, each] : each)));
    const inner = depth > 0 && this.chance(0.3) && this.query(depth - 1, this.chance(0.3) ? outer : []);
    const plain = inner ? { ...inner, sql: `(${inner.sql})` } : { sql: name, fields: this.catalog[name] };
    const { sql, fields } = this.chance(0.15) ? this.reshaped(plain) : plain;
    return {
      sql: `${sql} ${alias}`,
      // A bare name may be ambiguous, or mean an alias or another query's column. DuckDB says which.
      fields: fields.map((field) => ({ ...field, sql: this.chance(0.04) ? field.sql : `${alias}.${field.sql}` })),
    };
  }

  /** A subquery of a table, in one of the ways that are not a plain `select`. */
  reshaped({ sql, fields }: Query): Query {
    const same = (query: string) => ({ sql: `(${query})`, fields });
    const giving = (query: string, ...kinds: Kind[]) => ({
      sql: `(from (${query}) reshaped(${NAMES.slice(0, kinds.length).join(", ")}))`,
      fields: kinds.map((kind, index) => ({ sql: NAMES[index], kind })),
    });
    const struct = `{${fields.map((field) => `${field.sql}: ${field.sql}`).join(", ")}}`;
    const [key, int, text] = [this.pick(fields), this.value(fields, "int"), this.value(fields, "text")];
    const pairs = `(select ${key.sql} as p, ${int} as n, ${text} as t from ${sql})`;
    return this.either(
      () => same(`select ${this.pick(["columns('.*')", "*"])} from ${sql} where ${this.condition(fields, 0)}`),
      () => same(`select max(columns(*)) from ${sql} where columns('^${key.sql}$') is not null`),
      () => same(`select ${this.pick(["p.*", "unnest(p)"])} from (select distinct ${struct} as p from ${sql})`),
      () => same(`select unnest([${struct}, null], recursive := true) from ${sql}`),
      () => same(`from ${sql} using sample ${this.pick(["9999 rows", "100% (bernoulli, 1)", "100% (reservoir)"])}`),
      () => giving(`select count(*) from ${sql} using sample ${this.upTo(9)} rows`, "int"),
      () =>
        giving(
          `pivot ${pairs} on t in ('a', 'B') using ${this.pick(["sum(n)", "count(distinct n)"])} group by p`,
          key.kind,
          "int",
          "int",
        ),
      () =>
        giving(
          `from ${pairs} pivot (count(*) for (t, n) in (('a', 1), ('b', null)) group by p)`,
          key.kind,
          "int",
          "int",
        ),
      () => giving(`select to_json(whole)::varchar from (select N, T from ${pairs}) whole`, "text"),
      () => giving(`select to_json(struct_pack(n, t))::varchar, count(*) from ${pairs} group by all`, "text", "int"),
      () => giving(`select #1, main.abs(n), [n + 1 for n in [n]][1] from ${pairs}`, key.kind, "int", "int"),
      () => giving(`select distinct n from ${pairs} order by n::varchar limit 3`, "int"),
      () => giving(`unpivot (select p, n, n + 1 as m from ${pairs}) on n, m`, key.kind, "text", "int"),
      () => giving(`select column_name, count from (summarize from ${sql})`, "text", "int"),
      () =>
        giving(
          `select p, l.n, r.m from ${pairs} l asof left join (select distinct t, n + 1 as n, n + 1 as m from ${pairs}) r using (t, n)`,
          key.kind,
          "int",
          "int",
        ),
      () =>
        giving(`from generate_series((select min(n)::int from ${pairs}), (select count(*) % 9 from ${sql}))`, "int"),
    );
  }

  equality(left: readonly Field[], right: readonly Field[]) {
    const isNumber = ({ kind }: Field) => kind === "int" || kind === "num";
    const matches = (a: Field) => right.filter((b) => a.kind === b.kind || (isNumber(a) && isNumber(b)));
    const field = this.pick(left.filter((each) => matches(each).length > 0));
    if (!field) return `${asText(this.pick(left))} = ${asText(this.pick(right))}`;
    const other = this.pick(matches(field));
    const isCast = field.kind === "int" && other.kind === "int" && this.chance(0.1);
    const otherType = { int: "float", date: "timestamp_ns" }[field.kind];
    if (otherType && this.chance(0.1)) return `${field.sql}::${otherType} = ${other.sql}`;
    const sql = isCast ? asText(field) : this.chance(0.85) ? field.sql : this.value([field], field.kind);
    return `${sql} ${this.chance(0.85) ? "=" : "is not distinct from"} ${other.sql}`;
  }

  condition(fields: readonly Field[], depth: number): string {
    const { sql, kind } = this.pick(fields);
    if (depth > 0 && this.chance(0.5)) {
      const outer = this.chance(0.5) ? fields : [];
      const not = this.pick(["", "", "not "]);
      const test = this.either(
        () => `${not}exists (${this.query(depth - 1, fields).sql})`,
        () => `${sql} ${not}in (${this.query(depth - 1, outer, [kind]).sql})`,
        () => `${sql} ${not}in (${this.query(depth - 1, [], [kind]).sql})`,
        () => {
          const second = this.pick(fields);
          return `(${sql}, ${second.sql}) ${not}in (${this.query(depth - 1, [], [kind, second.kind]).sql})`;
        },
        () => `${sql} ${this.comparison()} ${this.pick(["any", "all"])} (${this.query(depth - 1, outer, [kind]).sql})`,
        () => `${sql} ${this.comparison()} ${this.scalar(fields, kind, depth)}`,
      );
      return this.chance(0.8) ? test : `(${test} or ${this.condition(fields, 0)})`;
    }
    return this.either(
      () => `${sql} ${this.comparison()} ${this.constant(kind)}`,
      () => `${this.constant(kind)} ${this.comparison()} ${sql}`,
      () => `${sql} ${this.comparison()} ${this.value(fields, kind)}`,
      () => `${sql} is ${this.pick(["", "not "])}null`,
      () => `(${this.times(2, () => `${sql} = ${this.constant(kind)} and ${this.condition(fields, 0)}`).join(" or ")})`,
      () => `${sql} ${this.pick(["", "not "])}in (${this.constant(kind)}, ${this.constant(kind)})`,
      () => `${sql} between ${[this.constant(kind), this.constant(kind)].sort().join(" and ")}`,
      () => `(${this.condition(fields, 0)} ${this.pick(["or", "or", "and"])} ${this.condition(fields, 0)})`,
    );
  }

  scalar(outer: readonly Field[], kind: Kind, depth: number) {
    const from = this.from(depth - 1, []);
    const where = outer.length > 0 && this.chance(0.7) ? ` where ${this.equality(from.fields, outer)}` : "";
    if (this.chance(0.8)) return `(select ${this.aggregate(from.fields, kind)} from ${from.sql}${where})`;
    return `(select ${this.value(from.fields, kind)} from ${from.sql}${where} order by 1 limit 1)`;
  }

  value(fields: readonly Field[], kind: Kind): string {
    const { sql } = this.pick(fields.filter((field) => field.kind === kind)) ?? {};
    if (!sql) {
      const length = `length(${asText(this.pick(fields))})`;
      if (RARE[kind]) return RARE[kind].from(length);
      return {
        int: length,
        num: `${length} * 0.5`,
        text: `${length}::varchar`,
        date: `date '2024-01-01' + ${length}::int`,
      }[kind];
    }
    if (this.chance(0.7)) return sql;
    const computed = RARE[kind]
      ? this.pick(RARE[kind].computed(sql))
      : {
          int: `(${sql} % 3)`,
          num: `(${sql} * 2)`,
          text: this.chance(0.5) ? `upper(${sql})` : `${sql}.upper()`,
          date: `date_trunc('week', ${sql})`,
        }[kind];
    return this.pick([
      computed,
      computed,
      `coalesce(${sql}, ${this.constant(kind)})`,
      `nullif(${sql}, ${this.constant(kind)})`,
    ]);
  }

  constant(kind: Kind) {
    if (RARE[kind]) return this.pick(RARE[kind].constants);
    const n = this.upTo(6) - 1;
    return { int: `${n - 1}`, num: `${n * 0.5}`, text: `'${"abcdeé"[n]}'`, date: `date '2024-01-0${n + 1}'` }[kind];
  }

  comparison() {
    return this.pick(["=", "<>", "<", "<=", ">", ">="]);
  }

  direction() {
    return this.pick(["", "", " desc", " nulls first", " desc nulls first"]);
  }

  totalOrder(fields: readonly Field[]) {
    return `order by ${fields.map(({ sql }, index) => (this.chance(0.5) ? sql : index + 1) + this.direction()).join(", ")}`;
  }

  limit(odds: number) {
    return this.chance(odds)
      ? this.pick([` limit ${this.upTo(9)}`, ` limit ${this.upTo(9)} offset 1 + 1`, " offset 3"])
      : "";
  }
}
