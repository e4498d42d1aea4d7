import { readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { decodeValue } from "../../lib/data/codec/values.ts";
import { announceRestart } from "../../lib/engine/scheduler/restart.ts";
import { RunStore } from "../../lib/state/run-store.ts";
import { Stack } from "./stored/stack.ts";

const upTo = (count) => [...Array(count).keys()];

/** A stack as a release left it, with a run of `stored/saving-program.ts` or `stored/halted-program.ts`. */
async function open(format, name) {
  const stack = await Stack.from(JSON.parse(readFileSync(`test/project/stored/format-${format}/${name}.json`, "utf8")));
  onTestFinished(() => stack.halt());
  const store = new RunStore(stack.storage);
  const { program, bundle, args } = await store.spec("halted");
  let isStarted = false;

  async function ending(id) {
    if (!isStarted) {
      await announceRestart(stack.storage, "halted");
      stack.start(2);
    }
    isStarted = true;
    await stack.until(async () => (await store.summary(id))?.endedAt);
    const { status, error } = await store.summary(id);
    return status === "succeeded" ? decodeValue(await store.result(id)) : `${status}: ${error.message}`;
  }
  async function submit(request) {
    await store.submit({ program, bundle, args, conf: {}, ...request });
    return ending(request.id);
  }
  const files = (folder) => stack.files.contents("utf8", `s3://data/${folder}/`);
  return {
    stack,
    store,
    files,
    submit,
    goOn: () => (name.endsWith(".failed") ? submit({ id: "halted.retry1", retries: "halted" }) : ending("halted")),
    async rows(folder) {
      const found = Object.entries(await files(folder));
      expect(found.filter(([key]) => /_(temporary|publishing)/.test(key))).toEqual([]);
      const lines = found.flatMap(([key, text]) => (key.includes("/part-") ? text.split("\n") : []));
      return lines
        .filter(Boolean)
        .map(Number)
        .sort((a, b) => a - b);
    },
  };
}

describe.each([1, 2])("a run of engine %i", (format) => {
  test.each(["halted", "failed"])("that %s keeps its sc.once result, its save and what that counted", async (stop) => {
    const run = await open(format, `create.${stop}`);
    const before = await run.files("made");
    expect(await run.goOn()).toEqual({ ticket: "first", seen: 60 });
    expect(await run.files("made")).toEqual(before);
  });

  test("that failed is not retried with other code until the user chooses", async () => {
    const run = await open(format, "create.failed");
    const bundle = await run.store.putBundle(`${(await run.store.reader("halted").program()).code}\n`);
    expect(await run.submit({ id: "halted.retry1", retries: "halted", bundle })).toContain("--keep-work");
    const chosen = { id: "halted.retry2", retries: "halted.retry1", bundle, earlierWork: "keep" };
    expect(await run.submit(chosen)).toEqual({ ticket: "first", seen: 60 });
  });

  test("does not rewrite its own input twice", async () => {
    const run = await open(format, "in-place.halted");
    expect(await run.goOn()).toEqual({ ticket: "first", seen: 2 });
    expect(await run.rows("table")).toEqual([2, 3]);
  });

  test("that is cancelled in mid-publish leaves the whole new output", async () => {
    const run = await open(format, "mid-publish");
    await run.store.cancel("halted", { type: "run" });
    expect(await run.goOn()).toMatch(/^(cancelled|saved)/);
    const text = Object.values(await run.files("out")).join("");
    expect(text).toBe(
      upTo(60)
        .map((n) => `new ${n}\n`)
        .join(""),
    );
  });
});

describe("a run of engine 2", () => {
  test.each(["publishing", "failed"])("appends no row twice (%s)", async (stop) => {
    const run = await open(2, `append.${stop}`);
    expect(await run.goOn()).toEqual({ ticket: "first", seen: 60 });
    expect(await run.rows("log")).toEqual([...upTo(60), 100, 101]);
  });

  test.each(["halted", "failed", "ending"])("with a batch open delivers it once, and closes it (%s)", async (stop) => {
    const run = await open(2, `bookmark.${stop}`);
    expect(await run.goOn()).toEqual({ ticket: "first", seen: 60 });
    expect(await run.submit({ id: "next" })).toEqual({ ticket: "drawn again", seen: 0 });
    expect(await run.rows("log")).toEqual(upTo(60));
  });

  test("stops at appends that it cannot tell apart, and so does its retry", async () => {
    const run = await open(2, "twins.halted");
    const refusal =
      /^failed: .* cannot tell whether the save to s3:\/\/data\/log\/ at saving-program.ts:\d+ is complete/;
    expect(await run.goOn()).toMatch(refusal);
    expect(await run.submit({ id: "halted.retry1", retries: "halted" })).toMatch(refusal);
    expect(await run.rows("log")).toEqual([1, 2]);
  });
});
