import { mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { App, Duration, Stack } from "aws-cdk-lib";
import { Schedule } from "aws-cdk-lib/aws-events";
import { Code, LayerVersion } from "aws-cdk-lib/aws-lambda";
import { Flintwork } from "flintwork/cdk";
import { expect, test } from "vitest";
import { MIB } from "../../lib/core/machine.ts";
import { temporaryFolder } from "../backends/temporary-folder.ts";
import { ENTRY, newStack, Synthesised } from "./synthesise.ts";

test("a trigger may take EventBridge's 8,192 characters, and no more", () => {
  const { stack, flintwork } = newStack();
  const program = flintwork.addProgram("count", { entry: ENTRY });
  const add = (text: string) => program.onSchedule(Schedule.rate(Duration.hours(1)), { args: { text } });
  const lengths = () =>
    Object.values(new Synthesised(stack).all("Events::Rule")).map(
      ({ Targets }) => Targets[0].InputTransformer.InputTemplate.length,
    );
  add("x".repeat(8000));
  const room = 8000 + 8192 - lengths()[0];
  expect(() => add("x".repeat(room))).not.toThrow();
  expect(() => add("x".repeat(room + 1))).toThrow(/Programs\/count: EventBridge allows .* takes 8193/);
  expect(() => add("<".repeat(2000))).toThrow("EventBridge allows");
});

test("the environment must fit Lambda's 4 KB with Flintwork's own, also when it is added to later", () => {
  const withText = (bytes: number) => newStack(() => ({ environment: { RULES: "é".repeat(bytes / 2) } }));
  expect(() => new Synthesised(withText(2900).stack)).not.toThrow();
  expect(() => new Synthesised(withText(3600).stack)).toThrow(/Driver\] Lambda allows .* environment 4096 bytes/);
  const { stack, flintwork } = newStack();
  flintwork.executorFunction.addEnvironment("RULES", `${stack.region}${"x".repeat(4000)}`);
  expect(() => new Synthesised(stack)).toThrow(/Executor\] Lambda allows/);
});

/** A zip file's directory alone, with one entry that claims this size. */
function zipOf(bytes: number) {
  const [entry, end] = [Buffer.alloc(46), Buffer.alloc(22)];
  entry.write("PK\x01\x02");
  entry.writeUInt32LE(bytes, 24);
  end.write("PK\x05\x06");
  return Buffer.concat([entry, end]);
}

test.each([
  [200, undefined],
  [240, /its layers 250\b/],
])("layers count toward the 250 MiB, as folders and as zip files: %d MiB", (mib, refusal) => {
  const [folder, stack] = [temporaryFolder(), new Stack(new App({ outdir: temporaryFolder() }), "Test")];
  writeFileSync(join(folder, "tools.zip"), zipOf(mib * MIB));
  mkdirSync(join(folder, "fonts"));
  writeFileSync(join(folder, "fonts/all"), "");
  truncateSync(join(folder, "fonts/all"), 10 * MIB);
  const layers = ["tools.zip", "fonts"].map(
    (name) => new LayerVersion(stack, name, { code: Code.fromAsset(join(folder, name)) }),
  );
  new Flintwork(stack, "Flintwork", { layers });
  if (refusal) expect(() => new Synthesised(stack)).toThrow(refusal);
  else expect(() => new Synthesised(stack)).not.toThrow();
});
