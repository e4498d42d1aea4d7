import type { Context } from "aws-lambda";
import { runExecutor } from "../lib/executor/executor.ts";
import { awsPlatform } from "../lib/platform/aws/aws-platform.ts";
import { fromEnvironment } from "../lib/platform/aws/environment.ts";
import { invocationOf } from "../lib/platform/aws/lambda-events.ts";
import { rssMb, watchMemory } from "../lib/platform/machine.ts";
import { makeScratchFolder } from "../lib/platform/scratch-folder.ts";
import { decodeMessage, type LaunchExecutor } from "../lib/protocol/messages.ts";
import { ThreadSandboxes } from "../lib/replay/thread-sandboxes.ts";

const settings = fromEnvironment();
const platform = awsPlatform(settings);
const sandboxes = new ThreadSandboxes();
const machine = {
  host: settings.host ?? `lambda-${platform.clock.uniqueId()}`,
  cores: Number(settings.executorCores ?? 1),
  scratchDir: makeScratchFolder(),
  rssMb,
  watchMemory,
};

export async function handler(event: unknown, context: Context): Promise<void> {
  const launch = decodeMessage<LaunchExecutor>(JSON.stringify(event));
  await runExecutor(platform, sandboxes.create, launch, { ...machine, ...invocationOf(context) });
}
