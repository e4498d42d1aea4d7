/** A column of a table, with its type as DuckDB spells it. */
export interface Column {
  readonly name: string;
  readonly type: string;
}

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** A NUL would end the statement, so it is spelt out. */
export function quoteText(text: string): string {
  const parts = text.split("\0").map((part) => `'${part.replaceAll("'", "''")}'`);
  return parts.length === 1 ? parts.join("") : `(${parts.join(" || chr(0) || ")})`;
}

/** Escapes glob characters, because DuckDB treats every path as a glob. */
export function quotePath(path: string): string {
  return quoteText(path.replace(/[*?[]/g, "[$&]"));
}

/** A relation has at least one column, even where only its rows are counted. */
export function selectList(items: readonly string[]): string {
  return items.length > 0 ? items.join(", ") : "true AS present";
}

export function nullRow(columns: readonly Column[]): string {
  return `SELECT ${selectList(columns.map(({ name, type }) => `CAST(NULL AS ${type}) AS ${quoteName(name)}`))}`;
}

export function noRows(columns: readonly Column[]): string {
  return `${nullRow(columns)} WHERE false`;
}

/** Unless they are `MATERIALIZED`, DuckDB may compute a table again for each reader, even a sample. */
export function withTables(
  tables: readonly (readonly [name: string, sql: string])[],
  query: string,
  as: "AS" | "AS MATERIALIZED" = "AS",
): string {
  if (tables.length === 0) return query;
  return `WITH ${tables.map(([name, sql]) => `${quoteName(name)} ${as} (${sql})`).join(", ")} SELECT * FROM (${query})`;
}

/** DuckDB's rule: `a`, `a_1`, `a_2`, whatever their letter case. */
export function uniqueNames(names: readonly string[]): string[] {
  const taken = new Set<string>();
  return names.map((wanted) => {
    let name = wanted;
    for (let suffix = 1; taken.has(name.toLowerCase()); suffix++) name = `${wanted}_${suffix}`;
    taken.add(name.toLowerCase());
    return name;
  });
}
