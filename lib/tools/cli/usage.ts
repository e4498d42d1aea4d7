/** Every option, as `parseArgs` wants it, and its help. */
export const OPTIONS = {
  master: {
    type: "string",
    value: "URL",
    help: "local[*] (default), local[N], local[N,maxFailures], local-cluster[N,cores,MiB] or aws://STACK",
  },
  arg: { type: "string", multiple: true, value: "KEY=VALUE", help: "an argument for the program; repeatable" },
  conf: { type: "string", multiple: true, value: "KEY=VALUE", help: "a setting, with or without spark.; repeatable" },
  asset: {
    type: "string",
    multiple: true,
    value: "PATH",
    help: "a file or folder to ship with the program; repeatable",
  },
  "node-module": { type: "string", multiple: true, value: "NAME", help: "a package to ship unbundled; repeatable" },
  id: { type: "string", value: "ID", help: "the run's id; if that run exists, join or resume it" },
  "dry-run": { type: "boolean", help: "do the work, but save nothing and leave bookmarks unchanged" },
  "keep-work": { type: "boolean", help: "with changed code: reuse what the old code finished" },
  redo: { type: "boolean", help: "reuse nothing, and do everything again" },
  detach: { type: "boolean", help: "print the run's id and leave it running" },
  json: { type: "boolean", help: "print JSON, and nothing else, on standard output" },
  follow: { type: "boolean", short: "f", help: "keep printing until the run ends" },
  job: { type: "string", value: "N", help: "only this job" },
  stage: { type: "string", value: "N", help: "only the jobs that need this stage" },
  group: { type: "string", value: "NAME", help: "only the jobs of this group" },
  task: { type: "string", value: "ID", help: "only this attempt at a task; the task then runs again" },
  port: { type: "string", value: "N", help: "the port on 127.0.0.1; any free one by default" },
  cores: { type: "string", value: "N", help: "tasks to run at once; one for each core by default" },
  rack: { type: "string", value: "NAME", help: "this machine's rack, for locality" },
  help: { type: "boolean", short: "h", help: "print this" },
} as const;

export type OptionName = keyof typeof OPTIONS;

export interface CommandUsage {
  readonly operand?: "PROGRAM" | "RUN";
  /** How to write the operands that may be left out. A command has two at most in all. */
  readonly optional?: string;
  readonly help: string;
  /** Besides `--master` and `--help`. */
  readonly options: readonly OptionName[];
}

export const USAGES = {
  run: {
    operand: "PROGRAM",
    help: "Run a .ts or .js file, or a deployed program",
    options: ["arg", "conf", "asset", "node-module", "id", "dry-run", "detach", "json"],
  },
  retry: {
    operand: "RUN",
    optional: "[PROGRAM]",
    help: "Retry a failed or cancelled run, and reuse its finished work",
    options: ["keep-work", "redo", "conf", "asset", "node-module", "json"],
  },
  sql: { optional: "[QUERY]", help: "Query files or tables with SQL, or open a prompt", options: ["conf", "json"] },
  ls: { help: "List runs, newest first", options: ["json"] },
  status: { operand: "RUN", help: "Show a run's progress, errors, advice and cost", options: ["json"] },
  result: { operand: "RUN", help: "Wait for a run and print what it returned", options: ["json"] },
  logs: { operand: "RUN", help: "Print what a run's program and tasks logged", options: ["follow", "json"] },
  cancel: { operand: "RUN", help: "Cancel a run, or a part of it", options: ["job", "stage", "group", "task", "json"] },
  explain: {
    operand: "PROGRAM",
    help: "Print the first job's stages without running tasks",
    options: ["arg", "conf", "asset", "node-module", "json"],
  },
  bookmarks: {
    optional: "[VERB NAME PATH]",
    help: "List bookmarks, or show, reset, forget, mark-read or take-over",
    options: ["json"],
  },
  ui: { help: "Serve a web page of the runs", options: ["port"] },
  "event-log": { operand: "RUN", help: "Print a run as Spark's event log", options: [] },
  worker: { help: "Run the tasks of --master aws://STACK on this machine", options: ["cores", "rack"] },
} as const satisfies Record<string, CommandUsage>;

export type CommandName = keyof typeof USAGES;

export function optionsOf(name: CommandName): OptionName[] {
  return ["master", ...USAGES[name].options, "help"];
}

export function synopsis(name: CommandName): string {
  const { operand, optional }: CommandUsage = USAGES[name];
  return [name, operand, optional].filter(Boolean).join(" ");
}

export function generalHelp(): string {
  const names = Object.keys(USAGES) as CommandName[];
  return [
    "Usage: flintwork COMMAND [options]",
    "",
    ...names.map((name) => entry(synopsis(name), USAGES[name].help)),
    "",
    "Options of run:",
    ...optionsOf("run").map(optionEntry),
    "",
    '"flintwork COMMAND --help" lists a command\'s options, and "flintwork --version" prints the version.',
    "Exit status: 0 success, 1 the run failed or was cancelled, 2 wrong usage.",
  ].join("\n");
}

export function commandHelp(name: CommandName): string {
  const head = [`Usage: flintwork ${synopsis(name)} [options]`, "", `${USAGES[name].help}.`, ""];
  return [...head, ...optionsOf(name).map(optionEntry)].join("\n");
}

function optionEntry(name: OptionName): string {
  const { short, value, help }: { short?: string; value?: string; help: string } = OPTIONS[name];
  return entry(`${short ? `-${short}, ` : ""}--${name} ${value ?? ""}`, help);
}

function entry(term: string, help: string): string {
  return term.length < 20 ? `  ${term.padEnd(20)}${help}` : `  ${term}\n${" ".repeat(22)}${help}`;
}
