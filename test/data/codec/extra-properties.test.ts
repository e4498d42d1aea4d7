import { describe, expect, test } from "vitest";
import { Snapshots } from "../../../lib/data/codec/snapshot.ts";
import { copyBatch, encodeBatch } from "../../../lib/data/codec/values.ts";

describe.each([
  ["the codec", (values) => copyBatch(values)],
  ["a snapshot", (values) => new Snapshots().of(values)],
])("%s", (_, copy) => {
  test("keeps all of a regex match, wherever in a batch it is", () => {
    const match = /(?<letter>a)(b)?/d.exec("xa");
    const copied = copy([...Array.from({ length: 1000 }, () => ["a"]), match]).at(-1);
    expect({ ...copied }).toEqual({ ...match });
    expect(copied.indices.groups.letter).toEqual([1, 2]);
  });

  test.each([() => [1], () => Array(40).fill(0), () => Array(20).fill(0, 1), () => new Float32Array(1000)])(
    "keeps a property that one value in a thousand has: %s",
    (make) => {
      const values = Array.from({ length: 1000 }, (_, n) => Object.assign(make(), n === 777 && { flagged: true }));
      expect(copy(values).findIndex((value) => value.flagged)).toBe(777);
    },
  );

  test("keeps properties that were added to a built-in value, and hidden ones", () => {
    const values = [[1], new Date(0), new Map(), new Set(), new Uint8Array(2)].map((value) =>
      Object.assign(value, { unit: { name: "kg" } }),
    );
    const copies = copy([...values, Object.defineProperty({ a: 1 }, "unit", { value: { name: "kg" } })]);
    expect(copies.map((value) => value.unit.name)).toEqual(Array(6).fill("kg"));
    expect(Object.keys(copies[5])).toEqual(["a"]);
  });
});

test("an extra property that cannot be stored is refused by name when it is read, however often it is moved", () => {
  const parent = { children: [{}] };
  Object.defineProperty(parent.children[0], "parent", { value: parent });
  const [copy] = copyBatch(copyBatch([parent]));
  expect(copy).toEqual({ children: [{}] });
  expect(() => copy.children[0].parent).toThrow('Cannot serialize the property "parent"');
  expect(() => copyBatch([Object.assign([1], { sum() {} })])[0].sum).toThrow('the property "sum"');
});

test("a symbol's property is refused in any record", () => {
  expect(() => encodeBatch([...Array(777).fill({}), { [Symbol("id")]: 1 }])).toThrow("keyed by a symbol");
});

test("the matches in one text share their input", () => {
  const text = "word ".repeat(1000);
  expect(encodeBatch([...text.matchAll(/\w+/g)]).length).toBeLessThan(10 * text.length);
});
