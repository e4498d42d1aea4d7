import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { JobFailedError, PermanentError } from "../../../lib/api/index.ts";
import { copyOf } from "../../../lib/engine/replay/recorded-errors.ts";
import { SourceFrames } from "../../../lib/engine/replay/source-frames.ts";
import { run } from "../../api/rdd/run.ts";
import { program, project } from "../../e2e/harness.ts";

class HttpError extends RangeError {
  status = 404;
  get isMissing() {
    return this.status === 404;
  }
}
class NotFound extends HttpError {}
class Other extends RangeError {}

const raise = (thrown: unknown) => () => {
  throw thrown;
};

function copy(thrown: unknown) {
  return copyOf(new SourceFrames("").describe(thrown));
}

test("the body catches a step's and a task's error with its class and its fields", async () => {
  const traits = (error) => [
    ...[NotFound, HttpError, RangeError, Other, TypeError].map((type) => error instanceof type),
    error.status,
    error.isMissing,
  ];
  const seen = await run(async (sc) => [
    await sc.once("read", () => readFile("no-such-file")).catch((error) => [error.code, error.syscall]),
    await sc.once("call", raise(new NotFound("x"))).catch(traits),
    await sc
      .range(0, 1)
      .map(raise(new NotFound("x")))
      .count()
      .catch((error) => error instanceof JobFailedError && traits(error.cause)),
    await sc.once("refuse", raise(new PermanentError("no"))).catch((error) => error instanceof PermanentError),
  ]);
  const expected = [true, true, true, false, false, 404, true];
  expect(seen).toEqual([["ENOENT", "open"], expected, expected, true]);
});

test("inner errors are kept, wherever they are held", () => {
  const refused = Object.assign(new TypeError("refused"), { code: "ECONNREFUSED" });
  const all = Object.assign(new AggregateError([refused, new Error("b")], "all", { cause: refused }), {
    last: refused,
  });
  const error = copy(all);
  expect(error).toBeInstanceOf(AggregateError);
  for (const inner of [error.errors[0], error.cause, error.last]) {
    expect(inner).toBeInstanceOf(TypeError);
    expect(inner).toMatchObject({ message: "refused", code: "ECONNREFUSED" });
  }
});

test.each([["text"], [{ code: 5, at: new Date(0) }], [undefined]])(
  "what is not an error is caught as it was: %s",
  (thrown) => {
    expect(copy(thrown)).toEqual(thrown);
  },
);

test("a field that cannot be kept costs no other, and reading it fails", () => {
  const error = Object.assign(new Error("x"), {
    body: "x".repeat(100_000),
    retry() {},
    response: { status: 503, data: { why: "busy" }, socket: new AbortController() },
  });
  Object.assign(error, { self: error });
  const caught = copy(error);
  expect(caught.response).toEqual({ status: 503, data: { why: "busy" } });
  expect(() => caught.body).toThrow('The field "body" of a caught Error cannot be read');
  expect(() => caught.retry).toThrow('"retry"');
  expect(() => caught.response.socket.signal).toThrow('"response.socket"');
  expect(() => copy(caught).response.socket).toThrow('"response.socket"');
  expect(() => copy({ status: 5, again() {} }).again).toThrow('"again"');
});

test("a credential's field is not kept, and one that only has a like name is", () => {
  const fields = { token: 7, params: { key: "k", page: 2 }, key: "a.csv", spawnargs: ["db", "--password", "p"] };
  const caught = copy(Object.assign(new Error("x"), fields));
  expect({ ...caught }).toMatchObject({ token: 7, key: "a.csv", spawnargs: ["db", "--password", "[redacted]"] });
  expect(() => caught.params.key).toThrow('"params.key"');
});

test("a response's status is kept, and so is what a getter reads from a private field", () => {
  class Outage extends Error {
    #code = 7;
    response = new Response(null, { status: 503 });
    get reason() {
      return this.#code;
    }
  }
  const caught = copy(new Outage());
  expect([caught.response.status, caught.response.ok, caught.reason]).toEqual([503, false, 7]);
  expect(() => caught.response.headers).toThrow('"response.headers"');
});

test("a run's status shows its error without the fields, which may hold secrets", async () => {
  const thrown = `Object.assign(new Error("401"), { headers: { authorization: "secret" } })`;
  const user = project({ "main.ts": program(`throw new Error("no luck", { cause: ${thrown} });`) });
  await user.flintwork("run", "main.ts", "--id", "refused");
  const { error } = JSON.parse((await user.flintwork("status", "refused", "--json")).stdout);
  expect(error.cause).toEqual({ name: "Error", message: "401", stack: expect.any(String) });
});
