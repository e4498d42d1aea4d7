// The TypeScript types of a function's arguments and result, from their SQL types.

/** The options of `db.function`. */
export interface FunctionOptions<Args extends readonly string[], Returns extends string, PassNulls extends boolean> {
  /** Each argument's SQL type. */
  readonly args: Args;
  readonly returns: Returns;
  /** Calls the function even if an argument is null. By default, a null argument gives a null result without a call. */
  readonly passNulls?: PassNulls;
  /**
   * Whether results may differ for the same arguments, as random ones do. True by default if the function has no
   * arguments.
   */
  readonly volatile?: boolean;
}

export type Arguments<Args extends readonly string[], PassNulls extends boolean> = {
  -readonly [At in keyof Args]: Value<Args[At], "in"> | (PassNulls extends true ? null : never);
};

export type Result<Returns extends string> = Nullable<Returns, "out">;

type Way = "in" | "out";
type Nullable<T extends string, W extends Way> = Value<T, W> | null | (W extends "out" ? undefined : never);
type Value<T extends string, W extends Way> = string extends T ? unknown : Parsed<Trim<T>, W>;

type Parsed<T extends string, W extends Way> = T extends `${infer Item}[]`
  ? { in: Nullable<Item, W>[]; out: readonly Nullable<Item, W>[] | ReadonlySet<Nullable<Item, W>> }[W]
  : T extends `${infer Kind}(${infer Inside})`
    ? Nested<Lowercase<Trim<Kind>>, Split<Inside>, W>
    : Simple<Lowercase<T>, W>;

type Nested<Kind extends string, Parts extends string[], W extends Way> = Kind extends "struct"
  ? { in: Fields<Parts, W>; out: Readonly<Partial<Fields<Parts, W>>> }[W]
  : Kind extends "map"
    ? Record<string, Nullable<Parts[1], W>> | (W extends "out" ? ReadonlyMap<string, Nullable<Parts[1], W>> : never)
    : Simple<Kind, W>;

type Fields<Parts extends string[], W extends Way> = {
  [Part in Parts[number] as Field<Part>[0]]: Nullable<Field<Part>[1], W>;
};

type Field<T extends string> = T extends `"${infer Name}"${infer Type}`
  ? [Name, Type]
  : T extends `${infer Name} ${infer Type}`
    ? [Name, Type]
    : [T, string];

type Simple<T extends string, W extends Way> = T extends keyof Simples ? Simples[T][W] : unknown;

type Same<T> = { in: T; out: T };
type Simples = Record<"varchar" | "text" | "string" | "uuid", Same<string>> &
  Record<"boolean" | "bool", Same<boolean>> &
  Record<`${"u" | ""}${"tinyint" | "smallint" | "integer"}` | "int" | "float" | "real" | "double", Same<number>> &
  Record<`${"u" | ""}${"bigint" | "hugeint"}` | "long", { in: bigint; out: bigint | number }> &
  Record<"decimal" | "numeric", { in: number; out: number | bigint | string }> &
  Record<"date" | "datetime" | "timestamp" | "timestamptz" | "timestamp with time zone", Same<Date>> &
  Record<"blob" | "bytes", Same<Uint8Array>>;

type Trim<T extends string> = T extends `${" " | "\n"}${infer Rest}` | `${infer Rest}${" " | "\n"}` ? Trim<Rest> : T;

/** Splits at the commas that are outside parentheses. */
type Split<T extends string, Begun extends string = ""> = T extends `${infer Head},${infer Rest}`
  ? Count<`${Begun}${Head}`, "("> extends Count<`${Begun}${Head}`, ")">
    ? [Trim<`${Begun}${Head}`>, ...Split<Rest>]
    : Split<Rest, `${Begun}${Head},`>
  : [Trim<`${Begun}${T}`>];

type Count<T extends string, Mark extends string> = T extends `${string}${Mark}${infer Rest}`
  ? [1, ...Count<Rest, Mark>]
  : [];
