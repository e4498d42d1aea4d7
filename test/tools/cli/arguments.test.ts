import { expect, test } from "vitest";
import { UsageError } from "../../../lib/core/errors.ts";
import { pairs, parseArguments, wholeNumber } from "../../../lib/tools/cli/arguments.ts";

const parse = (line: string) => parseArguments(line.split(" ").filter(Boolean));

test("options may stand anywhere, and repeat", () => {
  expect(parse("--master local run --arg a=1 p.ts --arg=b=-2 --json")).toEqual({
    type: "command",
    name: "run",
    operand: "p.ts",
    options: { master: "local", arg: ["a=1", "b=-2"], json: true },
  });
});

test("help can be asked for in the usual ways", () => {
  expect(["--help", "-h", "help"].map(parse)).toEqual(Array(3).fill({ type: "help" }));
  expect(["run --help", "help run"].map(parse)).toEqual(Array(2).fill({ type: "help", name: "run" }));
});

test.each([
  ["", /Name a command: run, retry, sql, ls/],
  ["stats x", /Did you mean "flintwork status"/],
  ["constructor", /Unknown command/],
  ["p.ts", /Did you mean "flintwork run p\.ts"/],
  ["run", /PROGRAM is missing/],
  ["run p.ts input=x", /--arg KEY=VALUE/],
  ["run p.ts --input x", /no option --input.*--arg/],
  ["ls --detach", /no option --detach/],
  ["run p.ts --id --json", /--id needs a value/],
  ["run p.ts --master", /--master needs a value/],
  ["ls --json=false", /takes no value/],
])('"flintwork %s" is wrong usage', (line, message) => {
  expect(() => parse(line)).toThrow(message);
  expect(() => parse(line)).toThrow(UsageError);
});

test("a pair is cut at its first equals sign", () => {
  expect(pairs("arg", ["q=a=b", "empty=", "n=1", "n=2"])).toEqual({ q: "a=b", empty: "", n: "2" });
  expect(() => pairs("conf", ["speculation"])).toThrow('--conf takes KEY=VALUE, not "speculation"');
});

test.each(["", "-1", "1.5", "65536", "0x10"])('"%s" is not a port', (text) => {
  expect(() => wholeNumber("port", text, 0, 65_535)).toThrow("from 0 to 65535");
});

test("a query may begin with a comment", () => {
  const { operand, options } = parseArguments(["sql", "-- a = b\nselect 1", "--conf=a=b c"]);
  expect([operand.trim(), options.conf]).toEqual(["-- a = b\nselect 1", ["a=b c"]]);
});
