// JSON Lines that DuckDB reads as JavaScript would. See `quick-read.ts`.
import { known } from "../../core/known.ts";
import type { Split } from "../formats/splits.ts";
import { UNSEEN } from "./guess-types.ts";
import { copyPattern, doubt, inAnyCase, literal, patternOf, type QuickFormat } from "./quick-patterns.ts";
import { quoteName, quotePath, quoteText } from "./sql-text.ts";
import { type Field, isInstant, mapLeaves, type SqlType, typeText } from "./sql-types.ts";
import { type TextScan, wantedFields } from "./text-records.ts";

const STRING = String.raw`"[^"\\\n]*(?:\\.[^"\\\n]*)*"`;
/** A key with an escape could spell any name. */
const KEY = String.raw`"[^"\\\n]*"`;
const BARE = String.raw`-?\d[\d.eE+-]*|true|false|null`;
/** What follows an item: another, or the end. */
const NEXT = String.raw` *(?:, *(?![ \]}])|(?=[\]}]))`;
const MAX_DEPTH = 8;

/** DuckDB checks the rest of its syntax. */
const ANY = Array.from({ length: MAX_DEPTH }).reduce<string>(
  (inner) => String.raw`(?:${STRING}|${BARE}|[\[{] *(?:${inner}(?: *: *(?! )|${NEXT}))*[\]}])`,
  `(?:${STRING}|${BARE})`,
);

/** A decimal reaches DuckDB's cast by way of a double. */
const DOUBLE_DIGITS = 15;

/** `top` is the split's first lines. */
export function quickJson(top: string, split: Split, scan: TextScan): QuickFormat {
  const { options, wantsOthers } = scan;
  const wanted = wantedFields(scan);
  if (options.pathColumn !== undefined) doubt();

  function rowPattern(withLong: boolean): string {
    function objectOf(
      fields: readonly Field[],
      patternFor: (field: Field) => string,
      others: string | undefined,
    ): string {
      const members = fields.map((field) => `"${literal(field.name)}" *: *${patternFor(field)}`);
      const isOther = `(?!"(?:${fields.map(({ name }) => inAnyCase(name)).join("|")})")`;
      return String.raw`\{ *(?:(?:${[...members, `${isOther}${KEY} *: *${others ?? "null"}`].join("|")})${NEXT})*\}`;
    }

    function patternFor(type: SqlType, isClosed: boolean): string {
      if (type === "VARCHAR") return `(?:${STRING}|null)`;
      if (type === UNSEEN) return String.raw`(?:(?!"[\d\\])${STRING}|null)`;
      if (type === "BOOLEAN") return "(?:true|false|null)";
      if (typeof type === "string") {
        const value = patternOf(type, withLong, DOUBLE_DIGITS);
        return `(?:${isInstant(type) ? `"${value}"` : value}|null)`;
      }
      if ("map" in type || ("list" in type && type.length)) doubt();
      if ("list" in type) return String.raw`(?:\[ *(?:${patternFor(type.list, isClosed)}${NEXT})*\]|null)`;
      return `(?:${objectOf(type.fields.map(asSpelt), (field) => patternFor(field.type, isClosed), isClosed ? undefined : ANY)}|null)`;
    }

    const isWanted = ({ name }: Field): boolean => wanted.some((field) => field.name === name);
    const fields = [...wanted, ...(wantsOthers.columns ? scan.fields.filter((field) => !isWanted(field)) : [])];
    function columnOf(field: Field): string {
      if (!isWanted(field)) return ANY;
      const copy = copyPattern(split, scan, field.name);
      if (copy) return String.raw`(?:"${copy}"|(?=[1-9]\d*[ ,}])${copy}|null)`;
      return patternFor(field.type, wantsOthers.fields && !scan.declared.includes(field.name));
    }
    return `${objectOf(fields.map(asSpelt), columnOf, wantsOthers.columns ? undefined : ANY)} *\r?\n`;
  }

  return {
    bodyStart: 0,
    lineBreak: top.endsWith("\r\n") ? "\r\n" : "\n",
    rowPattern,
    maxBytes: Infinity,
    readerOf(paths) {
      const parsedAs = (leaf: string): string => (/^(BIGINT|DOUBLE|BOOLEAN)$/.test(leaf) ? leaf : "VARCHAR");
      const types = wanted.map(
        ({ name, type }) => `${quoteName(name)}: ${quoteText(typeText(mapLeaves(type, parsedAs)))}`,
      );
      const columns = `columns = {${types.join(", ") || "row: 'JSON'"}}, records = true`;
      return `read_ndjson([${paths.map(quotePath)}], ${columns}, compression = 'uncompressed', hive_partitioning = false)`;
    },
    columnAt: (index) => quoteName(known(wanted[index]).name),
  };
}

/** DuckDB finds a key only by the field's own name. */
function asSpelt(field: Field): Field {
  const { name, spellings = [name] } = field;
  return spellings.includes(name) && !/["\\]/.test(name) ? field : doubt();
}
