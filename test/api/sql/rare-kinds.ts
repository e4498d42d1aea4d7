// The kinds of value that a planner could hash, range, carry or merge otherwise than DuckDB compares them. A kind has
// columns of several types in `differential.ts`, so that those meet each other.

interface Forms {
  readonly constants: readonly string[];
  /** A value of this kind, made from a small integer. */
  readonly from: (n: string) => string;
  /** Others of this kind, some of another type. Equal values must give equal ones. */
  readonly computed: (sql: string) => string[];
  readonly aggregates?: (sql: string) => string[];
  /** Text that is the same for equal values, if a cast's is not. */
  readonly text?: (sql: string) => string;
}

export const PAST_64_BITS = "18446744073709551616";

const FORMS = {
  span: {
    constants: ["interval 1 day", "interval 24 hour", "interval 25 hour", "interval 1 month", "interval 30 day"],
    from: (n) => `to_hours(${n} * 12)`,
    computed: (sql) => [`(${sql} * 2)`, `(${sql} + interval 23 hour)`, `(${sql} + interval 1 microsecond)`],
    aggregates: (sql) => [`avg(normalized_interval(${sql}))`, `median(${sql})`],
    text: (sql) => `normalized_interval(${sql})::varchar`,
  },
  instant: {
    constants: [
      "date '2024-10-27'",
      "timestamp '2024-10-27 02:00:00'",
      "timestamptz '2024-10-27 00:00:00+00'",
      "timestamptz '2024-10-27 01:00:00+00'",
    ],
    from: (n) => `(timestamptz '2024-10-26 22:00:00+00' + to_hours(${n}))`,
    computed: (sql) => ["date", "timestamp", "timestamptz", "timestamp_ms"].map((type) => `${sql}::${type}`),
    aggregates: (sql) => [`avg(${sql})`, `median(${sql})`, `quantile_cont(${sql}, 0.3)`, `avg(distinct ${sql})`],
  },
  wide: {
    constants: ["0", "1", "1.4", PAST_64_BITS, `(${PAST_64_BITS} + 1)`],
    from: (n) => `(${PAST_64_BITS} + ${n})`,
    computed: (sql) => [`(-${sql})`, `${sql}::hugeint`, `${sql}::decimal(38, 1)`, `(${sql} % 4)::bigint`],
    aggregates: (sql) => [`sum(${sql})`, `sum(distinct ${sql})`, `median(${sql}::decimal(38, 2))`],
  },
  uuid: {
    constants: ["0", "6", "9"].map((digit) => `'${digit.repeat(32)}'::uuid`),
    from: (n) => `repeat((${n} % 10)::varchar, 32)::uuid`,
    computed: (sql) => [`reverse(${sql}::varchar)::uuid`],
  },
  blob: {
    constants: ["''::blob", "'a'::blob", String.raw`'a\x00'::blob`, String.raw`'\xFF'::blob`],
    from: (n) => `encode(repeat('a', ${n} % 3))`,
    computed: (sql) => [String.raw`(${sql} || '\x00'::blob)`, String.raw`(${sql} || '\x01'::blob)`],
  },
  time: {
    constants: ["time '00:00'", "time '08:00'", "time '24:00'"],
    from: (n) => `(time '00:00' + to_hours(${n} * 4))`,
    computed: (sql) => [`(${sql} + interval 16 hour)`],
    aggregates: (sql) => [`avg(${sql})`, `median(${sql})`, `quantile_cont(${sql}, 0.3)`],
  },
  list: {
    constants: ["[]::int[]", "[0]", "[1, null]", "[1, 0]"],
    from: (n) => `[${n} % 2]`,
    computed: (sql) => [
      `${sql}[1:1]`,
      `list_reverse(${sql})`,
      `${sql}::hugeint[]`,
      `${sql}::decimal(38, 0)[]`,
      `[${sql}[1]::decimal(9, 1) + 0.4]`,
    ],
  },
  struct: {
    constants: ["{n: 0, i: interval 1 day}", "{n: 1, i: interval 24 hour}", "{n: 1, i: null::interval}"],
    from: (n) => `{n: ${n} % 2, i: to_days(${n}::int)}`,
    computed: (sql) => [`{n: 1, i: (${sql}).i}`, `{n: (${sql}).n::hugeint, i: interval 1 day}`],
    text: (sql) => `(${sql}).n::varchar`,
  },
} satisfies Record<string, Forms>;

export type RareKind = keyof typeof FORMS;

export const RARE: Readonly<Record<string, Forms | undefined>> = FORMS;
