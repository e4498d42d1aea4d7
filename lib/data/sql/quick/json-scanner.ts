// JSON Lines of objects. See `quick-read.ts`.

import type { Split } from "../../formats/splits.ts";
import { UNSEEN } from "../guess-types.ts";
import { type Field, isInstant, type SqlType } from "../sql-types.ts";
import { type TextScan, wantedFields } from "../text-records.ts";
import type { Checks } from "../value-encoder.ts";
import {
  BACKSLASH,
  BACKSLASHES,
  CLOSE_LIST,
  COMMA,
  CR,
  LF,
  NULL_WORD,
  OPEN_LIST,
  OPEN_OBJECT,
  QUOTE,
} from "./ascii.ts";
import { type Block, doubt, nextStop } from "./block.ts";
import { type ColumnPage, checkOf } from "./column-page.ts";
import { type Member, Members, REFUSED } from "./json-members.ts";
import { afterBare, afterSpaces, afterString, afterValue, quoteOrEscape } from "./json-tokens.ts";
import type { PageFile } from "./page-file.ts";
import { copyOf, isLikePath, pageOf, type Scanner } from "./scanner.ts";

/** Inside a nested value, a decimal reaches DuckDB's cast by way of a double. */
const NESTED_DIGITS = 15;

const WHOLE_ESCAPES = /\\\\|\\ud[89ab]..\\ud[c-f]../gi;

/** Passes over a value that is not null, doubting all that its type does not hold. Returns where it ends. */
type Walk = (block: Block, start: number) => number;

/** One of the scan's columns. */
interface Wanted {
  readonly page: ColumnPage | undefined;
  readonly copy: Buffer | undefined;
  readonly isString: boolean;
  readonly nested: Walk | undefined;
  /** The last rows in which it had a key, and a value. */
  keyIn: number;
  valueIn: number;
}

export class JsonScanner implements Scanner {
  readonly pages: (ColumnPage | undefined)[];
  private readonly wanted: Wanted[];
  private readonly members: Members;
  private row = 0;

  constructor(split: Split, scan: TextScan) {
    const { wantsOthers, declared } = scan;
    const isPartOfFile = split.end - split.start < split.file.size;
    const fields = wantedFields(scan);
    this.wanted = fields.map((field) => {
      const { name, type } = field;
      const copy = copyOf(field, split, scan);
      const checks = { refusesOthers: wantsOthers.fields && !declared.includes(name), isPartOfFile };
      const nested = typeof type === "string" || copy ? undefined : nestedWalk(type, checks);
      const page = copy ? undefined : pageOf(field, scan);
      return { page, copy, isString: isString(type), nested, keyIn: 0, valueIn: 0 };
    });
    this.pages = this.wanted.map(({ page }) => page);
    const checks = { refusesOthers: wantsOthers.columns, isPartOfFile };
    this.members = new Members(fields, scan.fields, checks, (key) => !isLikePath(key, scan));
  }

  scan(block: Block, file: PageFile): number {
    const { bytes, end } = block;
    let at = 0;
    while (at < end) {
      at = afterSpaces(bytes, at);
      if (bytes[at] === OPEN_OBJECT) at = afterSpaces(bytes, this.addRow(block, at, file.held++));
      if (bytes[at] === CR) at++;
      if (bytes[at++] !== LF) doubt();
    }
    return at;
  }

  private addRow(block: Block, start: number, inPage: number): number {
    const { wanted, members } = this;
    const row = ++this.row;
    let at = start;
    let values = 0;
    for (let member = members.after(members.start, block, at); member; member = members.after(member, block, at)) {
      at = afterSpaces(block.bytes, at + member.length);
      if (member.place < 0) {
        at = afterUnwanted(block, at, member);
        continue;
      }
      const column = wanted[member.place] as Wanted;
      if (column.keyIn === row) doubt();
      column.keyIn = row;
      if (block.view.getInt32(at, true) === NULL_WORD) at += 4;
      else {
        at = column.page?.isNumeric ? column.page.addNumber(block, at) : addValue(block, at, column);
        column.valueIn = row;
        values++;
      }
    }
    if (values < wanted.length) for (const { page, valueIn } of wanted) if (valueIn !== row) page?.nulls.push(inPage);
    return afterObject(block.bytes, at === start ? at + 1 : at);
  }
}

function isString(type: SqlType): boolean {
  return type === "VARCHAR" || type === UNSEEN || (typeof type === "string" && isInstant(type));
}

function afterUnwanted(block: Block, start: number, { place }: Member): number {
  if (place === REFUSED && block.view.getInt32(start, true) !== NULL_WORD) doubt();
  return afterValue(block, start);
}

/** Only spaces and the brace are left. */
function afterObject(bytes: Buffer, from: number): number {
  return afterSpaces(bytes, from) + 1;
}

function addValue(block: Block, start: number, { page, copy, isString, nested }: Wanted): number {
  const isQuoted = block.bytes[start] === QUOTE;
  let from = start;
  let to: number;
  let end: number;
  if (nested !== undefined) to = end = nested(block, start);
  else if (!isQuoted) to = end = afterBare(block, start);
  else {
    to = quoteOrEscape(block, ++from);
    end = to + 1;
    if (block.bytes[to] !== QUOTE) {
      end = afterString(block, start);
      // Its text takes no more room than its escapes did.
      to = from + block.bytes.write(JSON.parse(block.textAt(start, end)), from);
    }
  }
  if (page !== undefined && isQuoted === isString) page.add(block, from, to);
  else if (copy === undefined || !block.holds(copy, from, to)) doubt();
  return end;
}

/** DuckDB will parse the value's text, and refuses half of a surrogate pair. */
function nestedWalk(type: SqlType, checks: Checks): Walk {
  const walk = walkOf(type, checks);
  return (block, start) => {
    const end = walk(block, start);
    let at = nextStop(block.view, start, BACKSLASHES);
    while (at < end && block.bytes[at] !== BACKSLASH) at = nextStop(block.view, at + 1, BACKSLASHES);
    return at < end && /\\ud[89a-f]/i.test(block.textAt(at, end).replace(WHOLE_ESCAPES, "")) ? doubt() : end;
  };
}

function walkOf(type: SqlType, checks: Checks): Walk {
  if (typeof type === "string") return leafWalk(type);
  if ("fields" in type) return structWalk(type.fields, checks);
  const item = "map" in type || type.length ? doubt() : walkOf(type.list, checks);
  return (block, start) => {
    const { bytes } = block;
    let at = bytes[start] === OPEN_LIST ? afterSpaces(bytes, start + 1) : doubt();
    if (bytes[at] === CLOSE_LIST) return at + 1;
    for (;;) {
      at = afterSpaces(bytes, block.view.getInt32(at, true) === NULL_WORD ? at + 4 : item(block, at));
      if (bytes[at] === CLOSE_LIST) return at + 1;
      at = bytes[at] === COMMA ? afterSpaces(bytes, at + 1) : doubt();
    }
  };
}

function leafWalk(leaf: string): Walk {
  const check = checkOf(leaf, "json", NESTED_DIGITS);
  const quotes = isString(leaf) ? 1 : 0;
  return (block, start) => {
    if ((block.bytes[start] === QUOTE) !== (quotes === 1)) doubt();
    // A check would see an escape as it is written.
    const end =
      quotes === 0 ? afterBare(block, start) : check ? quoteOrEscape(block, start + 1) + 1 : afterString(block, start);
    if (quotes === 1 && block.bytes[end - 1] !== QUOTE) doubt();
    return !check || check(block, start + quotes, end - quotes) ? end : doubt();
  };
}

function structWalk(fields: readonly Field[], checks: Checks): Walk {
  // DuckDB finds a field only by its own name, and takes the first of two.
  const members = new Members(
    fields,
    fields,
    checks,
    (key, field) => field === fields.find(({ name }) => name === key),
  );
  const walks = fields.map(({ type }) => walkOf(type, checks));
  const keyIn = new Float64Array(fields.length);
  let objects = 0;
  return (block, start) => {
    const object = ++objects;
    let at = block.bytes[start] === OPEN_OBJECT ? start : doubt();
    for (let member = members.after(members.start, block, at); member; member = members.after(member, block, at)) {
      at = afterSpaces(block.bytes, at + member.length);
      const { place } = member;
      if (place < 0) at = afterUnwanted(block, at, member);
      else if (keyIn[place] === object) doubt();
      else {
        keyIn[place] = object;
        at = block.view.getInt32(at, true) === NULL_WORD ? at + 4 : (walks[place] as Walk)(block, at);
      }
    }
    return afterObject(block.bytes, at === start ? at + 1 : at);
  };
}
