// Finds where the parts of one line of JSON end. It gives up on anything that `JSON.parse` would refuse. See
// `quick-read.ts`.
import {
  BACKSLASH,
  BACKSLASHES,
  CLOSE_LIST,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  FALSE_WORD,
  LETTER_E,
  LETTER_U,
  MINUS,
  NULL_WORD,
  OPEN_LIST,
  OPEN_OBJECT,
  PLUS,
  POINT,
  QUOTE,
  SPACE,
  TAB,
  TRUE_WORD,
  ZERO,
} from "./ascii.ts";
import { type Block, doubt, nextStop } from "./block.ts";

const ESCAPED = Buffer.from('"\\/bfnrt');
const HEX_DIGITS = Buffer.from("0123456789abcdefABCDEF");
const MAX_DEPTH = 64;

export function afterSpaces(bytes: Buffer, from: number): number {
  let at = from;
  while (bytes[at] === SPACE || bytes[at] === TAB) at++;
  return at;
}

/** The offset of the quote that closes a string, or of its first escape. `from` lies inside it. */
export function quoteOrEscape({ bytes, view }: Block, from: number): number {
  const at = nextStop(view, from, BACKSLASHES);
  return bytes[at] === QUOTE || bytes[at] === BACKSLASH ? at : doubt();
}

export function afterString(block: Block, start: number): number {
  const { bytes } = block;
  let at = quoteOrEscape(block, start + 1);
  while (bytes[at] !== QUOTE) at = quoteOrEscape(block, afterEscape(bytes, at));
  return at + 1;
}

function afterEscape(bytes: Buffer, start: number): number {
  if (bytes[start + 1] !== LETTER_U) return isIn(ESCAPED, bytes[start + 1]) ? start + 2 : doubt();
  for (let at = start + 2; at < start + 6; at++) if (!isIn(HEX_DIGITS, bytes[at])) doubt();
  return start + 6;
}

function isIn(signs: Buffer, byte: number | undefined): boolean {
  for (let at = 0; at < signs.length; at++) if (signs[at] === byte) return true;
  return false;
}

/** After a number, `true`, `false` or `null`. */
export function afterBare({ bytes, view }: Block, start: number): number {
  if ((bytes[start] as number) > COLON) {
    const word = view.getInt32(start, true);
    if (word === NULL_WORD || word === TRUE_WORD) return start + 4;
    return word === FALSE_WORD && bytes[start + 4] === LETTER_E ? start + 5 : doubt();
  }
  let at = bytes[start] === MINUS ? start + 1 : start;
  at = bytes[at] === ZERO ? at + 1 : afterDigits(bytes, at);
  if (bytes[at] === POINT) at = afterDigits(bytes, at + 1);
  if (((bytes[at] as number) | SPACE) !== LETTER_E) return at;
  return afterDigits(bytes, bytes[at + 1] === PLUS || bytes[at + 1] === MINUS ? at + 2 : at + 1);
}

function afterDigits(bytes: Buffer, start: number): number {
  let at = start;
  while (((bytes[at] as number) - ZERO) >>> 0 <= 9) at++;
  return at > start ? at : doubt();
}

/** Where the value begins of the member whose key begins at `start`. */
export function afterKey(block: Block, start: number): number {
  const { bytes } = block;
  const at = afterSpaces(bytes, bytes[start] === QUOTE ? afterString(block, start) : doubt());
  return bytes[at] === COLON ? afterSpaces(bytes, at + 1) : doubt();
}

export function afterValue(block: Block, start: number, depth = 0): number {
  const first = block.bytes[start];
  if (first === QUOTE) return afterString(block, start);
  return first === OPEN_LIST || first === OPEN_OBJECT ? afterNested(block, start, depth + 1) : afterBare(block, start);
}

function afterNested(block: Block, start: number, depth: number): number {
  if (depth > MAX_DEPTH) doubt();
  const { bytes } = block;
  const close = bytes[start] === OPEN_LIST ? CLOSE_LIST : CLOSE_OBJECT;
  let at = afterSpaces(bytes, start + 1);
  if (bytes[at] === close) return at + 1;
  for (;;) {
    at = afterSpaces(bytes, afterValue(block, close === CLOSE_LIST ? at : afterKey(block, at), depth));
    if (bytes[at] === close) return at + 1;
    at = bytes[at] === COMMA ? afterSpaces(bytes, at + 1) : doubt();
  }
}
