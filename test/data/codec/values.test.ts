import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeBatch, decodeValue, encodeBatch, encodeValue } from "../../../lib/data/codec/values.ts";

const anything = fc.anything({
  withBigInt: true,
  withDate: true,
  withMap: true,
  withSet: true,
  withTypedArray: true,
  withNullPrototype: true,
  stringUnit: "binary",
  maxDepth: 3,
});
const alike = fc.record({ id: fc.integer(), at: fc.tuple(fc.double(), fc.option(fc.string())), 7: fc.boolean() });

test("any records come back the same, and encode to the same bytes again", () => {
  const property = fc.property(fc.oneof(fc.array(anything), fc.array(alike)), (records) => {
    const bytes = encodeBatch(records);
    const decoded = decodeBatch(bytes);
    expect(fc.stringify(decoded)).toBe(fc.stringify(records));
    expect(encodeBatch(decoded)).toEqual(bytes);
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});

test.each<[unknown]>([
  [[-0, 0, Number.NaN, 2 ** 31, -(2 ** 31), 255, 256]],
  [["\ud83d", "\ude00", "\ufeff", "ÿ"]],
  [["a\ud83d", "b"]],
  [JSON.parse('{ "__proto__": { "admin": true } }')],
  [JSON.parse('[{ "a": 1, "__proto__": { "admin": true }, "toString": 2, "b": 3 }, {}]')],
  [[{ a: 1, b: undefined }, { b: 2, a: 1 }, {}]],
  [Buffer.from("abcdef").subarray(2, 4)],
])("%o comes back the same", (value) => {
  expect(decodeValue(encodeValue(value))).toStrictEqual(value);
});

const circular: Record<string, unknown> = {};
circular.self = [circular];

test.each<[string, unknown]>([
  ["a function (at value.on[0])", { on: [() => {}] }],
  ["a symbol", Symbol.iterator],
  ["an instance of RegExp", /a/],
  ["an instance of URL", new URL("file:///a")],
  ["an instance of Stack", new (class Stack extends Array {})()],
  ["a Promise", Promise.resolve()],
  ["a circular reference", circular],
])("%s is refused by name", (what, value) => {
  expect(() => encodeValue(value)).toThrow(`Cannot serialize ${what}`);
});

test("bytes in a newer format, or cut short, are refused", () => {
  const bytes = encodeValue("text");
  expect(() => decodeValue(bytes.subarray(0, -1))).toThrow("ends too soon");
  expect(() => decodeValue(Uint8Array.of(99, ...bytes.subarray(1)))).toThrow("need a newer Flintwork");
});
