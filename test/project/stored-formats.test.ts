import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { FlintworkClient } from "flintwork/client";
import { describe, expect, test } from "vitest";
import { parseMaster } from "../../lib/backends/master.ts";
import { ENGINE_VERSION } from "../../lib/core/engine-version.ts";
import { known } from "../../lib/core/known.ts";
import { FORMAT_VERSION } from "../../lib/core/protocol/messages.ts";
import { Runs } from "../../lib/tools/client/runs.ts";
import { withResumedRun } from "../../lib/tools/client/start-run.ts";
import { temporaryFolder } from "../backends/temporary-folder.ts";

const STORED = "test/project/stored";
const formats = readdirSync(STORED).filter((name) => name.startsWith("format-"));
const RESULT = {
  step: { big: 2n ** 70n, when: new Date(0), bytes: Uint8Array.of(1, 2) },
  groups: new Map([
    ["é0", [435, 3]],
    ["é1", [450, 3]],
  ]),
  seen: 60,
};

test("every released format has stored runs", () => {
  for (let version = 1; version < FORMAT_VERSION; version++) expect(formats).toContain(`format-${version}`);
});

describe.each(formats)("a run stored in %s", (format) => {
  function copyOfHome() {
    const home = temporaryFolder();
    cpSync(join(STORED, format), join(home, "runs"), { recursive: true });
    return home;
  }

  test("gives its result, its logs and its history", async () => {
    const client = new FlintworkClient({ master: "local[2]", home: copyOfHome() });
    expect(await client.result("finished")).toEqual(RESULT);
    expect(await client.logs("finished")).toMatchObject([{ text: "counted 60" }]);
    const report = await client.status("finished");
    expect(report.stages.map(({ status }) => status)).toEqual(["succeeded", "succeeded", "succeeded"]);
  });

  test("resumes from its journal", async () => {
    const place = { master: parseMaster("local[2]"), home: copyOfHome() };
    const spec = await Runs.using(place, async (runs) => (await runs.find("interrupted")).store.spec("interrupted"));
    await withResumedRun(place, known(spec), async (run) => {
      await run.follow();
      expect(await run.result()).toEqual(RESULT);
      // An older engine's shuffle output is made again.
      const attempts = [...run.view.stages.values()].map(({ attempts }) => attempts.length);
      expect(attempts).toEqual(spec.engine === ENGINE_VERSION ? [1, 1, 1] : [1, 1, 1, 1, 1, 1]);
    });
  });
});
