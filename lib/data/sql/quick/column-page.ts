// One column's values, checked against its type and laid out as a plain Parquet page. See `quick-read.ts`.

import { doubleHolds, holderOf, type TextFormat, UNSEEN } from "../guess-types.ts";
import type { SqlType } from "../sql-types.ts";
import { LETTER_E, MINUS, POINT, SPACE, ZERO } from "./ascii.ts";
import { type Block, doubt } from "./block.ts";
import { patternOf } from "./patterns.ts";

/** Whether the text between two offsets is a value that a column takes. */
export type Check = (block: Block, start: number, end: number) => boolean;

/**
 * With at most this many digits, a number and its power of ten are both exact doubles. So dividing them gives the
 * nearest double.
 */
const DOUBLE_DIGITS = 15;
const POWERS = Float64Array.from({ length: DOUBLE_DIGITS }, (_, power) => Number(`1e${power}`));

const STORED_AS = new Map<string, ColumnPage["type"]>([
  ["BIGINT", "INT64"],
  ["DOUBLE", "DOUBLE"],
  ["DATE", "INT32"],
]);

const DAYS_IN_MONTH = Uint8Array.of(0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31);

const DOUBLE = new RegExp(patternOf("DOUBLE"), "y");
const SHORT_NUMBER = /[-\d.]{1,15}/y;

/** Absent where any text will do. `digits` is the most that a decimal may have. */
export function checkOf(leaf: string, format: TextFormat, digits?: number): Check | undefined {
  if (leaf === "VARCHAR") return undefined;
  if (leaf === UNSEEN) {
    const holds = holderOf(leaf, format);
    return (block, start, end) => holds(block.textAt(start, end));
  }
  const pattern = new RegExp(patternOf(leaf, digits), "y");
  if (leaf !== "DOUBLE") return (block, start, end) => block.afterMatch(pattern, start) === end;
  return (block, start, end) =>
    block.afterMatch(pattern, start) === end &&
    (block.afterMatch(SHORT_NUMBER, start) === end || doubleHolds(block.textAt(start, end)));
}

export class ColumnPage {
  /** The commonest types are parsed here. Other values stay text, for DuckDB to cast. */
  readonly type: "INT64" | "DOUBLE" | "INT32" | "BYTE_ARRAY";
  readonly isNumeric: boolean;
  private readonly isWhole: boolean;
  /** The length of `view`, which is slow to ask for. */
  private room = 1024;
  view = new DataView(new ArrayBuffer(this.room));
  size = 0;
  /** The rows that have no value. */
  nulls: number[] = [];

  constructor(
    type: SqlType,
    private readonly check: Check | undefined,
  ) {
    this.type = (typeof type === "string" && STORED_AS.get(type)) || "BYTE_ARRAY";
    this.isNumeric = this.type === "INT64" || this.type === "DOUBLE";
    this.isWhole = this.type === "INT64";
  }

  add(block: Block, start: number, end: number): void {
    if (this.type === "BYTE_ARRAY") this.addText(block, start, end);
    else if (this.type === "INT32") this.addDay(block.bytes, start, end);
    else if (this.addNumber(block, start) !== end) doubt();
  }

  /** Returns where the number ends. */
  addNumber(block: Block, start: number): number {
    if (this.size + 8 > this.room) this.grow(8);
    const end = this.isWhole ? this.putWhole(block.bytes, start) : this.putDouble(block, start);
    this.size += 8;
    return end;
  }

  clear(): void {
    this.size = 0;
    this.nulls = [];
  }

  private grow(by: number): void {
    this.room = 2 * (this.room + by);
    const larger = new Uint8Array(this.room);
    larger.set(new Uint8Array(this.view.buffer, 0, this.size));
    this.view = new DataView(larger.buffer);
  }

  private addText(block: Block, start: number, end: number): void {
    if (this.check !== undefined && !this.check(block, start, end)) doubt();
    if (this.size + (end - start) + 8 > this.room) this.grow(end - start);
    const { view, size } = this;
    const from = block.view;
    view.setInt32(size, end - start, true);
    for (let at = start, to = size + 4; at < end; at += 4, to += 4) view.setInt32(to, from.getInt32(at, true), true);
    this.size = size + 4 + end - start;
  }

  private addDay(bytes: Buffer, start: number, end: number): void {
    if (end - start !== 10 || bytes[start + 4] !== MINUS || bytes[start + 7] !== MINUS) doubt();
    if (this.size + 4 > this.room) this.grow(4);
    const year = 100 * twoDigits(bytes, start) + twoDigits(bytes, start + 2);
    this.view.setInt32(this.size, daysSince1970(year, twoDigits(bytes, start + 5), twoDigits(bytes, start + 8)), true);
    this.size += 4;
  }

  private putWhole(bytes: Buffer, start: number): number {
    const first = bytes[start] === MINUS ? start + 1 : start;
    let low = 0;
    let end = first;
    for (let digit = (bytes[end] as number) - ZERO; digit >= 0 && digit <= 9; digit = (bytes[++end] as number) - ZERO) {
      low = (Math.imul(low, 10) + digit) | 0;
    }
    // A leading zero makes it a code, and `-0` is no integer.
    if (first === end || (bytes[first] === ZERO && end - start > 1)) doubt();
    if (first > start) low = -low | 0;
    this.view.setInt32(this.size, low, true);
    this.view.setInt32(this.size + 4, end - first < 10 ? low >> 31 : highHalf(bytes, start, first, end, low), true);
    return end;
  }

  private putDouble(block: Block, start: number): number {
    const { bytes } = block;
    const first = bytes[start] === MINUS ? start + 1 : start;
    let digits = 0;
    let point = -1;
    let end = first;
    for (; ; end++) {
      const byte = bytes[end] as number;
      if (byte >= ZERO && byte <= ZERO + 9) digits = digits * 10 + (byte - ZERO);
      else if (byte === POINT && point === -1) point = end;
      else break;
    }
    const whole = (point === -1 ? end : point) - first;
    const isShort = end - first <= DOUBLE_DIGITS && ((bytes[end] as number) | SPACE) !== LETTER_E;
    const isPlain = bytes[first] === ZERO ? whole === 1 && (point !== -1 || first === start) : whole > 0;
    if (!isShort || !isPlain || point === end - 1) return this.putLongDouble(block, start);
    const value = digits / (POWERS[point === -1 ? 0 : end - 1 - point] as number);
    this.view.setFloat64(this.size, first > start ? -value : value, true);
    return end;
  }

  private putLongDouble(block: Block, start: number): number {
    const end = block.afterMatch(DOUBLE, start);
    const text = end === -1 ? doubt() : block.textAt(start, end);
    this.view.setFloat64(this.size, doubleHolds(text) ? Number(text) : doubt(), true);
    return end;
  }
}

function twoDigits(bytes: Buffer, at: number): number {
  const tens = (bytes[at] as number) - ZERO;
  const ones = (bytes[at + 1] as number) - ZERO;
  return tens >= 0 && tens <= 9 && ones >= 0 && ones <= 9 ? 10 * tens + ones : doubt();
}

/** `Date.UTC` is many times slower. Years are counted from March here, so that a leap day comes last. */
function daysSince1970(year: number, month: number, day: number): number {
  const isLeapDay = month === 2 && day === 29 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  if (year === 0 || month > 12 || day === 0 || (day > (DAYS_IN_MONTH[month] as number) && !isLeapDay)) doubt();
  const years = month > 2 ? year : year - 1;
  const leapDays = (years >> 2) - ((years / 100) | 0) + ((years / 400) | 0);
  return 365 * years + leapDays + (((153 * (month > 2 ? month - 3 : month + 9) + 2) / 5) | 0) + day - 719_469;
}

/** `low` is the number's last 32 bits, exactly. A double is near enough to it to give the others. */
function highHalf(bytes: Buffer, start: number, first: number, end: number, low: number): number {
  let near = 0;
  for (let at = first; at < end; at++) near = near * 10 + ((bytes[at] as number) - ZERO);
  if (near > 9.2e18) doubt();
  return Math.round(((first > start ? -near : near) - (low >>> 0)) / 2 ** 32);
}
