// Rows travel between stages as Parquet, which rounds or refuses some of DuckDB's types. Those travel as text.

const QUOTED = /"(?:[^"]|"")*"|'(?:[^']|'')*'/.source;
const AS_TEXT = /U?HUGEINT|BIGNUM|INTERVAL|BIT|TIME WITH TIME ZONE|TIME_NS|TIMESTAMPTZ_NS|"NULL"/.source;

/** A type's name, as against a field's, is followed by the end of something. */
const TOKEN = new RegExp(`(?<!\\w)(${AS_TEXT}|ENUM\\((?:${QUOTED}|[, ])*\\))(?=$|[,)[])|${QUOTED}`, "g");

/** The type that holds every value of `type` in a Parquet file, and can be cast back to it. */
export function carrierOf(type: string): string {
  return tuplesAsStructs(type).replace(TOKEN, (token, name) => (name ? "VARCHAR" : token));
}

/** A tuple is cast to a struct, and back, by position. */
export function tuplesAsStructs(type: string): string {
  /** For each open bracket, how many fields its tuple has had, or 0 if it is no tuple's. */
  const open: number[] = [];
  return type.replace(new RegExp(`${QUOTED}|\\bTUPLE\\((?!\\))|[()]|, `, "g"), (token) => {
    if (token === ")") open.pop();
    if (token.endsWith("(")) open.push(token === "(" ? 0 : 1);
    if (token === "TUPLE(") return "STRUCT(v1 ";
    const fields = token === ", " ? open.at(-1) : 0;
    if (!fields) return token;
    open[open.length - 1] = fields + 1;
    return `, v${fields + 1} `;
  });
}

/** Whether any carrier gives a type's values back just as they were. */
export function canBeCarried(type: string): boolean {
  return !/\b(UNION\(|TUPLE|VARIANT|GEOMETRY|AGGREGATE_STATE|TYPE\b|STRUCT(?!\())/.test(
    tuplesAsStructs(type).replace(new RegExp(QUOTED, "g"), ""),
  );
}

/**
 * The type that a saved file gets. DuckDB would write a 128-bit integer, the type of every integer sum, as a double.
 * The null type is replaced too, since other tools could not read later values as it.
 */
export function savedTypeOf(type: string): string {
  return type.replace(TOKEN, (token, name) =>
    name?.endsWith("HUGEINT") ? "DECIMAL(38,0)" : name === '"NULL"' ? "VARCHAR" : token,
  );
}
