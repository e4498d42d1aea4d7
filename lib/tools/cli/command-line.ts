import { createRequire } from "node:module";
import { DEFAULT_MASTER, type Master, parseMaster } from "../../backends/master.ts";
import type { Place } from "../client/runs.ts";
import { type Options, parseArguments } from "./arguments.ts";
import { print } from "./output.ts";
import { type CommandName, commandHelp, generalHelp } from "./usage.ts";

export interface CommandInput {
  /** The PROGRAM or the RUN. */
  readonly operand: string;
  readonly second?: string | undefined;
  readonly third?: string | undefined;
  readonly options: Options;
  readonly master: Master;
  readonly place: Place;
  readonly masterUrl: string;
}

type Command = (input: CommandInput) => Promise<void>;

/** Each is loaded when it is called, to keep the start short. */
const COMMANDS: Record<CommandName, () => Promise<Command>> = {
  run: async () => (await import("./commands/run.ts")).run,
  retry: async () => (await import("./commands/retry.ts")).retry,
  sql: async () => (await import("./commands/sql.ts")).sql,
  ls: async () => (await import("./commands/ls.ts")).ls,
  status: async () => (await import("./commands/status.ts")).status,
  result: async () => (await import("./commands/result.ts")).result,
  logs: async () => (await import("./commands/logs.ts")).logs,
  cancel: async () => (await import("./commands/cancel.ts")).cancel,
  explain: async () => (await import("./commands/explain.ts")).explain,
  bookmarks: async () => (await import("./commands/bookmarks.ts")).bookmarks,
  ui: async () => (await import("./commands/ui.ts")).ui,
  "event-log": async () => (await import("./commands/event-log.ts")).printEventLog,
  worker: async () => (await import("./commands/worker.ts")).worker,
};

export async function runCommandLine(args: string[]): Promise<void> {
  const parsed = parseArguments(args);
  switch (parsed.type) {
    case "version":
      return print(createRequire(import.meta.url)("flintwork/package.json").version);
    case "help":
      return print(parsed.name ? commandHelp(parsed.name) : generalHelp());
    case "command": {
      const { name, operand, second, third, options } = parsed;
      const masterUrl = options.master ?? (process.env.FLINTWORK_MASTER || DEFAULT_MASTER);
      const master = parseMaster(masterUrl);
      const command = await COMMANDS[name]();
      return command({
        operand,
        second,
        third,
        options,
        master,
        masterUrl,
        place: { master, isDefault: options.master === undefined },
      });
    }
  }
}
