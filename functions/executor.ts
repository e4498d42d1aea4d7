import type { Context } from "aws-lambda";
import { awsPlatform } from "../lib/backends/aws/aws-platform.ts";
import { fromEnvironment } from "../lib/backends/aws/environment.ts";
import { invocationOf } from "../lib/backends/aws/lambda-events.ts";
import { makeScratchFolder } from "../lib/backends/scratch-folder.ts";
import { rssMb, watchMemory } from "../lib/core/machine.ts";
import { decodeMessage, type LaunchExecutor } from "../lib/core/protocol/messages.ts";
import { runExecutor } from "../lib/engine/executor/executor.ts";
import { Sandboxes } from "../lib/engine/replay/sandboxes.ts";

const settings = fromEnvironment();
const platform = awsPlatform(settings, { isExecutor: true });
const machine = {
  host: settings.host ?? `lambda-${platform.clock.uniqueId()}`,
  cores: Number(settings.executorCores ?? 1),
  scratchDir: makeScratchFolder(),
  rssMb,
  watchMemory,
};
const sandboxes = new Sandboxes(() => machine.scratchDir);

export async function handler(event: unknown, context: Context): Promise<void> {
  const launch = decodeMessage<LaunchExecutor>(JSON.stringify(event));
  await runExecutor(platform, sandboxes.create, launch, { ...machine, ...invocationOf(context) });
}
