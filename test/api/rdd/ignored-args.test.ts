import { expect, test } from "vitest";
import { z } from "zod";
import { ignoresArg } from "../../../lib/api/rdd/ignored-args.ts";

const args = { inbox: "s3://shop/inbox", input: "s3://shop/inbox/a.csv" };
const inbox = z.string();

test.each([
  [true, "drops it", z.object({ inbox })],
  [false, "declares it", z.object({ inbox, input: z.string().optional() })],
  [false, "keeps unknown keys", z.looseObject({ inbox })],
  [false, "derives a value from it", z.object({ input: inbox }).transform(({ input }) => input.endsWith(".csv"))],
  [false, "passes everything on", z.any()],
  [false, "hides it in a function", z.any().transform((all) => () => all.input)],
  [false, "takes its time", z.object({ inbox }).refine(async () => true)],
  [false, "refuses the arguments", z.object({ table: inbox })],
])("an argument is ignored (%s) if the schema %s", (isIgnored, _, schema) => {
  expect(ignoresArg(() => {}, schema, args, "input")).toBe(isIgnored);
});

test.each([
  [true, "(sc) => sc"],
  [true, "async sc => sc"],
  [false, "(sc, args) => args"],
  [false, "(sc, args = {}) => args"],
  [false, "(...all) => all"],
  [false, "function (sc) { return arguments[1]; }"],
])("without a schema it is ignored (%s) by the body %s", (isIgnored, body) => {
  expect(ignoresArg(new Function(`return ${body}`)(), undefined, args, "input")).toBe(isIgnored);
});
