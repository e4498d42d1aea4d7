// CSV that DuckDB reads as JavaScript would. See `quick-read.ts`.
import { readLayout } from "../formats/csv/csv-layout.ts";
import { type CsvSplit, keysOf } from "../formats/csv/csv-parser.ts";
import { USUAL_DELIMITERS } from "../formats/csv/csv-syntax.ts";
import { LINE_BREAKS, splitLines } from "../formats/line-cutter.ts";
import { UNSEEN } from "./guess-types.ts";
import { copyPattern, doubt, literal, PLAINLY_TEXT, patternOf, type QuickFormat } from "./quick-patterns.ts";
import { quotePath, quoteText } from "./sql-text.ts";
import { type TextScan, wantedFields } from "./text-records.ts";
import { fieldReader } from "./value-encoder.ts";

/** Where two of its buffers meet, DuckDB guesses where a row begins, and can lose rows. So each file must fit in one. */
const BUFFER_BYTES = 8 * 2 ** 20;

/** `top` is the split's first lines. */
export function quickCsv(top: string, split: CsvSplit, scan: TextScan): QuickFormat {
  const { options } = scan;
  const layout = split.layout ?? readLayout(splitLines(top), split.file.key, options) ?? doubt();
  const { dialect, names, header, bodyLine } = layout;
  const isUsual = USUAL_DELIMITERS.includes(dialect.delimiter) && !dialect.spaced && dialect.quoting !== "backslash";
  if (!isUsual || names.length < 2 || !names.every(Boolean) || names.includes(options.pathColumn ?? "")) doubt();
  const breaks = [...top.matchAll(LINE_BREAKS)];
  const before = bodyLine > 1 ? (breaks[bodyLine - 2] ?? doubt()) : undefined;
  const lineBreak = breaks.at(-1)?.[0] === "\r\n" ? "\r\n" : "\n";

  const keyOf = keysOf(layout, options, split.file);
  if ([...keyOf].some(([name, key]) => !names.includes(name) && name.toLowerCase() !== key.toLowerCase())) doubt();
  const byKey = Object.fromEntries(names.flatMap((name, at) => (keyOf.has(name) ? [[keyOf.get(name), at]] : [])));
  const wanted = wantedFields(scan);
  const places = fieldReader(wanted, scan.fields, "", { refusesOthers: scan.wantsOthers.columns })(byKey);
  const copyAt = (at: number): string | undefined => copyPattern(split, scan, wanted[places.indexOf(at)]?.name ?? "");
  const typeAt = (at: number): string => {
    const { type = "VARCHAR" } = wanted[places.indexOf(at)] ?? {};
    return typeof type === "string" ? (copyAt(at) ? "VARCHAR" : type) : doubt();
  };

  const delimiter = literal(dialect.delimiter);
  const isQuoted = dialect.quoting !== "none";
  const markers = options.nullValues ?? [];
  if (markers.some((marker) => /[",;\t|\r\n]/.test(marker))) doubt();

  function fieldPattern(at: number, withLong: boolean): string {
    const [type, copy] = [typeAt(at), copyAt(at)];
    if (copy) return isQuoted ? `(?:${copy}|"${copy}")?` : `(?:${copy})?`;
    const bare = `[^${delimiter}${isQuoted ? '"' : ""}\\r\\n]*`;
    const within = options.multiline === false ? '[^"\\r\\n]*' : '[^"]*';
    const text = isQuoted ? `${bare}|"${within}(?:""${within})*"` : bare;
    if (type === "VARCHAR") return `(?:${text})`;
    if (type === UNSEEN) return `(?="?${PLAINLY_TEXT}(?!"[^${delimiter}\\r\\n]))(?:${text})`;
    const marker = markers.map(literal).join("|");
    const value = marker
      ? `(?:${marker}|(?!(?:${marker})["${delimiter}\\r\\n])${patternOf(type, withLong)})?`
      : `(?:${patternOf(type, withLong)})?`;
    return isQuoted ? `(?:${value}|"${value}")` : value;
  }

  return {
    bodyStart: before ? before.index + before[0].length : 0,
    lineBreak,
    rowPattern(withLong) {
      const isBlank = `(?:[^\\S\\r\\n]|${delimiter === literal("\t") ? "(?!)" : delimiter})*${lineBreak}`;
      const isHeader = header === undefined ? "" : `(?!${literal(header)}${lineBreak})`;
      return `(?!${isBlank})${isHeader}${names.map((_, at) => fieldPattern(at, withLong)).join(delimiter)}${lineBreak}`;
    },
    maxBytes: BUFFER_BYTES - 1,
    readerOf(paths) {
      const quote = isQuoted ? `'"'` : "''";
      const types = names.map(
        (_, at) => `c${at}: '${/^(BIGINT|DOUBLE|DATE)$/.test(typeAt(at)) ? typeAt(at) : "VARCHAR"}'`,
      );
      return `read_csv([${paths.map(quotePath)}], auto_detect = false, parallel = false, header = false, columns = {${types}},
        delim = ${quoteText(dialect.delimiter)}, quote = ${quote}, escape = ${quote}, nullstr = [${["", ...markers].map(quoteText)}],
        new_line = '${lineBreak === "\n" ? "\\n" : "\\r\\n"}', compression = 'none', hive_partitioning = false,
        buffer_size = ${BUFFER_BYTES}, max_line_size = ${BUFFER_BYTES})`;
    },
    columnAt: (index) => (places[index] === undefined ? undefined : `c${places[index]}`),
  };
}
