import { expect, test } from "vitest";
import { onOneLine, splitStatements } from "../../../lib/tools/cli/prompt/statements.ts";

test.each([
  ["select 1; select 2", ["select 1"], " select 2"],
  [`select ';', "a;", $$;$$, $a$ $$; $a$, e'\\';', 'it''s;' /* ; */ -- ;\n`, [], undefined],
  ["select 'open;\n", [], undefined],
  ["/* open;\n", [], undefined],
  ["select 1 /* a /* b; */ c; */; /* /* */ ;", ["select 1 /* a /* b; */ c; */"], " /* /* */ ;"],
  [String.raw`select date'\'; ;  -- done`, [String.raw`select date'\'`], ""],
])("%j ends its statements only at semicolons that SQL would", (text, statements, rest) => {
  expect(splitStatements(text)).toEqual({ statements, rest: rest ?? text });
});

test("a statement on one line means the same", () => {
  expect(onOneLine("select 'a  -- b' -- why\n  from/* x */t\n")).toBe("select 'a  -- b' from t");
});
