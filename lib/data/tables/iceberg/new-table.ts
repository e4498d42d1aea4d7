import { closest } from "fastest-levenshtein";
import { FlintworkError } from "../../../core/errors.ts";
import { known } from "../../../core/known.ts";
import { grownFor } from "./evolve-schema.ts";
import { completed, FIRST_PARTITION_ID, type Metadata, type PartitionField } from "./metadata.ts";
import { partsOf, TRANSFORMS } from "./partitioning.ts";
import { isSingle, kindOf, nameOf, pathsOf, type Struct } from "./schema.ts";

const FORMS =
  "a column, or year(column), month(column), day(column), hour(column), bucket(16, column) or truncate(4, column)";
const SUFFIXES: Readonly<Record<string, string>> = { identity: "", truncate: "_trunc" };

/** The metadata of a table that has no snapshot yet. */
export function draftOf(
  rows: Struct,
  partitionBy: readonly string[],
  own: { readonly location: string; readonly uuid: string; readonly now: number },
): Metadata {
  const { fields: schema, lastColumnId } = grownFor({ type: "struct", fields: [] }, 0, rows);
  const fields = parsePartitionBy(partitionBy, schema);
  const metadata = {
    "format-version": 2,
    "table-uuid": own.uuid,
    location: own.location,
    "last-updated-ms": own.now,
    "last-column-id": lastColumnId,
    schemas: [{ ...schema, "schema-id": 0 }],
    "partition-specs": [{ "spec-id": 0, fields }],
    "last-partition-id": FIRST_PARTITION_ID + fields.length - 1,
    "default-sort-order-id": 0,
    "sort-orders": [{ "order-id": 0, fields: [] }],
  };
  return completed(metadata, own.location);
}

export function parsePartitionBy(terms: readonly string[], schema: Struct): PartitionField[] {
  const paths = [...pathsOf(schema).values()].filter(isSingle);
  const pathNamed = (name: string): (typeof paths)[number] | undefined =>
    paths.find((path) => nameOf(path).toLowerCase() === name.toLowerCase());
  const [names, uses] = [new Set<string>(), new Set<string>()];
  return terms.map((term, index) => {
    const { transform, column } = pathNamed(term) ? { transform: "identity", column: term } : parseTerm(term);
    const path = pathNamed(column);
    if (!path) {
      const guess = closest(column, paths.map(nameOf));
      throw new FlintworkError(`partitionBy: the rows have no column "${column}". Did you mean "${guess}"?`);
    }
    const [{ id, type }, kind] = [known(path.at(-1)), partsOf(transform).name];
    if (!TRANSFORMS[kind]?.includes(kindOf(type))) {
      const takes = `${kind === "identity" ? "a partition" : kind} takes ${TRANSFORMS[kind]?.filter((each) => !/_ns|fixed/.test(each)).join(", ")}`;
      throw new FlintworkError(`partitionBy: ${column} is ${kindOf(type)}, and ${takes}. Cast it in the query.`);
    }
    // Other engines refuse a table that has two units of time of one column.
    const use = `${id} ${/^(year|month|day|hour)$/.test(kind) ? "time" : transform}`;
    if (uses.has(use))
      throw new FlintworkError(`partitionBy: ${term} repeats an earlier entry for ${column}. Remove one of them.`);
    let name = nameOf(path) + (SUFFIXES[kind] ?? `_${kind}`);
    while (names.has(name) || (kind !== "identity" && pathNamed(name))) name += "_";
    names.add(name);
    uses.add(use);
    return { "source-id": id, "field-id": FIRST_PARTITION_ID + index, name, transform };
  });
}

/** Spark's plurals, as in `days(at)`, and its `truncate(column, 4)`, mean the same. */
function parseTerm(term: string): { transform: string; column: string } {
  const [, word, inner = ""] = /^\s*(\w+?)s?\s*\((.*)\)\s*$/is.exec(term) ?? [];
  if (word === undefined) return { transform: "identity", column: term.trim() };
  const name = word.toLowerCase();
  const [, before, column = "", after] = /^\s*(?:(\d+)\s*,)?\s*(.*?)\s*(?:,\s*(\d+))?\s*$/s.exec(inner) ?? [];
  const widths = [before, after].filter((each) => each !== undefined).map(Number);
  const isSized = name === "bucket" || name === "truncate";
  const fits = widths.length === Number(isSized) && widths.every((width) => width >= 1 && width < 2 ** 31);
  if (!Object.hasOwn(TRANSFORMS, name) || !fits) throw new FlintworkError(`partitionBy: "${term}" must be ${FORMS}.`);
  return { transform: isSized ? `${name}[${widths[0]}]` : name, column: column.replace(/^(["`])(.*)\1$/s, "$2") };
}
