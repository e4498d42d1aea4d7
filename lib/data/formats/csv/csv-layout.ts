import { CorruptFileError, PermanentError } from "../../../core/errors.ts";
import { ENCODING_HELP, hasBadBytes, NOT_TEXT, withoutMarks } from "../bad-bytes.ts";
import type { CsvOptions } from "../options.ts";
import { excerpt } from "../record-collector.ts";
import { type Dialect, endsInQuotes, fieldParser, hasStrayQuote, isBlank, USUAL_DELIMITERS } from "./csv-syntax.ts";
import { looksLikeRecord } from "./first-row.ts";

/** What the top of a file says about the rest. */
export interface CsvLayout {
  readonly dialect: Dialect;
  /** By position. An empty name marks a column that must hold nothing. */
  readonly names: readonly string[];
  /** The header row as written, if there is one. */
  readonly header?: string;
  /** The number of the first line that may hold a record. */
  readonly bodyLine: number;
}

interface Row {
  readonly raw: string;
  /** Empty if the row is malformed. */
  readonly fields: string[];
  readonly line: number;
  readonly nextLine: number;
}

/** A file's first rows, as one delimiter cuts them. */
interface Sample {
  readonly dialect: Dialect;
  readonly rows: readonly Row[];
}

/** In the name of a file that was saved without a header, so that its first row is not taken for one. */
export const NO_HEADER = ".noheader";

/** A file that a save wrote, which has at most one header. */
export const SAVED = /\/part-\d[^/]*$/;
/** Spark's names do not say whether there is one, as Flintwork's do. */
const BY_SPARK = /-c\d{3}\.[^/]*$/;

const LIKELIEST_FIRST = ["\t", ",", ";", "|"];
const EMPTY_ROW = /^[\s,;|]*$/;
const SAMPLE_ROWS = 20;
const SAMPLE_LINES = 200;
const SAMPLE_CHARACTERS = 2 ** 20;
export const QUOTE_HELP = String.raw`Inside quotes, a quote is written "". If it is written \", set escape: "\\". If no field is quoted, set quote: "". `;
const TITLE_HELP = "If there is a title above the header, set skipRows to its number of lines.";

/** Whether `readLayout` has a fair sample: many lines, or a few long ones. */
export function isEnoughForLayout(lines: readonly string[], { skipRows = 0 }: CsvOptions): boolean {
  const first = lines.findIndex((line, index) => index >= skipRows && !EMPTY_ROW.test(line));
  const top = first === -1 ? [] : lines.slice(first, first + SAMPLE_LINES);
  return top.length === SAMPLE_LINES || (top.length > 2 && top.join("").length > SAMPLE_CHARACTERS);
}

/** Reads a file's first lines. A file with no rows has no layout. */
export function readLayout(lines: readonly string[], key: string, given: CsvOptions): CsvLayout | undefined {
  const options = { ...given, header: given.header ?? !key.slice(key.lastIndexOf("/")).includes(`${NO_HEADER}.`) };
  const { header, skipRows = 0 } = options;
  const quoting = options.quote === "" ? "none" : options.escape === "\\" ? "backslash" : "doubled";
  const declared = /^sep=([^"])$/i.exec(lines[skipRows] ?? "")?.[1];
  const from = skipRows + (declared ? 1 : 0);
  const chosen =
    options.delimiter ?? declared ?? (/\.tsv(\.gz|\.zstd?)?$/i.test(key) && lines[from]?.includes("\t") && "\t");
  const samples = (chosen ? [chosen] : USUAL_DELIMITERS)
    .map((delimiter) => sample(lines, from, { delimiter, spaced: false, quoting }))
    .map((bare) =>
      !chosen && header === true && isSpaced(bare) ? sample(lines, from, { ...bare.dialect, spaced: true }) : bare,
    );
  const [best, ...others] = likeliest(samples, options).sort((a, b) => score(b.rows) - score(a.rows));
  const [first, ...body] = best?.rows ?? [];
  if (!best || !first) return undefined;

  const { dialect } = best;
  const refuse = (problem: string, help: string, Refusal = PermanentError): Error =>
    new Refusal(`${key}, line ${first.line}: ${problem}, in ${excerpt(withoutMarks(first.raw))}. ${help}`);
  const width = first.fields.length;
  if (first.raw.includes("\0"))
    throw refuse("there are NUL bytes", 'If this is UTF-16, set encoding: "utf-16le".', CorruptFileError);
  if (header === true && hasBadBytes(first.raw)) throw refuse(NOT_TEXT, ENCODING_HELP.trim(), CorruptFileError);
  if (width === 0) throw refuse("the first row's quotes are malformed", QUOTE_HELP + TITLE_HELP, CorruptFileError);
  const rival = others.find((other) =>
    width > 1
      ? score(other.rows) === score(best.rows) || (header !== true && mayBeMeant(other, best))
      : mostly(other.rows.slice(1), (row) => row.fields.length > 1),
  );
  if (rival) {
    const problem =
      width > 1
        ? `both ${excerpt(dialect.delimiter)} and ${excerpt(rival.dialect.delimiter)} could be the delimiter`
        : `the first row has one column, but the rows below it hold ${excerpt(rival.dialect.delimiter)}`;
    throw refuse(problem, `${TITLE_HELP} Otherwise set delimiter.`);
  }
  // With onInvalid, a wrong first row would otherwise cost most rows of the file.
  function refuseUnlikeRest(names: readonly string[], what: string, help: string): void {
    const [odd, ...moreOdd] = body.filter((row) => row.fields.length > 0 && misfit(row.fields, names, options));
    if (!odd || moreOdd.length + 1 <= Math.max(1, body.length / 2)) return;
    const problem = `${what} does not fit the rows below it (line ${odd.line}: ${misfit(odd.fields, names, options)})`;
    const short = odd.fields.length < names.length ? ' If rows leave out their last fields, set shortRows: "pad".' : "";
    throw refuse(problem, help + short);
  }
  if (header !== true) {
    const names = header || first.fields.map((_, index) => `_c${index}`);
    if (!header) refuseUnlikeRest(names, "the first row", 'Leave it out with skipRows, or set header: ["a", "b", …].');
    return { dialect, names, bodyLine: from + 1 };
  }

  const isAssumed = given.header === undefined && !options.columns && (!SAVED.test(key) || BY_SPARK.test(key));
  const below = body.map(({ fields }) => fields);
  if (isAssumed && looksLikeRecord(first.fields, below)) {
    const help = 'If the file has none, set header: false, or header: ["a", "b", …]. If this is one, set header: true.';
    throw refuse("the first row looks like a record, and not a header", help);
  }
  const names = first.fields.map((name) => name.trim());
  // A data frame's index is written as a first column with no name.
  if (names[0] === "" && names.slice(1).every(Boolean)) names[0] = "_c0";
  const naming = `To name the columns yourself, set header: ["a", "b", …] and skipRows: ${first.nextLine - 1}.`;
  const twice = names.find((name, index) => name !== "" && names.indexOf(name) < index);
  if (twice) throw refuse(`the header has ${excerpt(twice)} twice`, naming);
  refuseUnlikeRest(names, "the header", `${TITLE_HELP} ${naming}`);
  return { dialect, names, header: first.raw, bodyLine: first.nextLine };
}

/** Why a row does not fit the columns, if it does not. */
export function misfit(
  fields: readonly string[],
  names: readonly string[],
  { shortRows }: CsvOptions,
): string | undefined {
  const needed = shortRows === "pad" ? 0 : names.findLastIndex(Boolean) + 1;
  if (fields.length < needed || fields.length > names.length) {
    return `${fields.length} field${fields.length === 1 ? "" : "s"} instead of ${names.length}`;
  }
  const stray = fields.findIndex((field, index) => names[index] === "" && field.trim() !== "");
  return stray === -1 ? undefined : `column ${stray + 1} has a value but no name`;
}

/** A column's name, as `columns` matches it. */
export function loosely(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, "");
}

/** Leaves out the delimiters that the quotes or the options rule out. */
function likeliest(samples: Sample[], { header = true, columns = [] }: CsvOptions): Sample[] {
  const isComma = ({ dialect }: Sample): boolean => dialect.delimiter === ",";
  const strayQuotes = ({ rows, dialect }: Sample): number =>
    rows.filter(({ raw }) => hasStrayQuote(raw, dialect)).length;
  const fewest = Math.min(...samples.filter(({ rows }) => widthOf(rows) > 1).map(strayQuotes));
  let left = samples.filter((each) => widthOf(each.rows) <= 1 || strayQuotes(each) === fewest);
  const prefer = (test: (sample: Sample) => boolean): void => {
    if (left.some(test)) left = left.filter(test);
  };

  if (typeof header === "object") {
    // Any delimiter that is not there gives one column.
    prefer((each) => widthOf(each.rows) === header.length && (header.length > 1 || isComma(each)));
  } else {
    const found = ({ rows }: Sample): number => {
      const names = (rows[0]?.fields ?? []).map((name, index) => loosely(header ? name : `_c${index}`));
      return columns.filter((column) => names.includes(loosely(column))).length;
    };
    const most = Math.max(...left.map(found));
    prefer((each) => found(each) === most);
  }
  return left;
}

/**
 * Column names seldom contain a delimiter, so in a header the delimiter that finds more columns wins. Values often do:
 * with no header, `1,a|b|c` may well have two columns. `1|a,b|c` probably does not, since a comma would leave a `|` in
 * every field.
 */
function mayBeMeant(rival: Sample, best: Sample): boolean {
  const [theirs, ours] = [rival.dialect.delimiter, best.dialect.delimiter];
  if (!isRegular(rival.rows) || LIKELIEST_FIRST.indexOf(theirs) > LIKELIEST_FIRST.indexOf(ours)) return false;
  if (mostly(rival.rows, ({ fields }) => fields.every((field) => field.includes(ours)))) return false;
  const inValues = ours === ";" ? /, |(?<=\d),(?=\d)/g : /, /g;
  return theirs !== "," || rival.rows.some(({ raw }) => raw.replace(inValues, "").includes(","));
}

function widthOf(rows: readonly Row[]): number {
  return rows[0]?.fields.length ?? 0;
}

/** Whether the first row is cut, and most of the others alike. */
function isRegular(rows: readonly Row[]): boolean {
  const isAlike = (row: Row): boolean => row.fields.length === widthOf(rows);
  return widthOf(rows) > 1 && (rows.length === 1 || mostly(rows.slice(1), isAlike));
}

/** A delimiter must cut the first row. Among those that do, one that cuts the other rows alike is best. */
function score(rows: readonly Row[]): number {
  return widthOf(rows) + (isRegular(rows) ? 1e6 : 0);
}

function mostly(rows: readonly Row[], test: (row: Row) => boolean): boolean {
  return rows.filter(test).length > rows.length / 2;
}

function isSpaced({ rows: [header] }: Sample): boolean {
  const later = header?.fields.slice(1) ?? [];
  return later.length > 0 && later.every((name) => name.startsWith(" "));
}

function sample(lines: readonly string[], from: number, dialect: Dialect): Sample {
  const fieldsOf = fieldParser(dialect);
  const rows: Row[] = [];
  for (let start = from, next = from; start < lines.length && rows.length < SAMPLE_ROWS; start = next) {
    let quoted = false;
    do quoted = endsInQuotes(lines[next++] ?? "", quoted, dialect);
    while (quoted && next < lines.length);
    const raw = lines.slice(start, next).join("\n");
    const fields = fieldsOf(raw) ?? [];
    if (isBlank(raw, fields) || EMPTY_ROW.test(raw)) continue;
    rows.push({ raw, fields, line: start + 1, nextLine: next + 1 });
  }
  return { dialect, rows };
}
