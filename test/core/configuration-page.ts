import type { ConfKey } from "../../lib/core/conf/settings.ts";

// The prose of docs/configuration.md. Its tables come from the settings themselves.

export const INTRODUCTION = `# Configuration

Most programs need no settings. To change one for a run:

\`\`\`shell
npx flintwork run ingest.ts --conf run.timeout=30m --conf task.maxFailures=2
\`\`\`

\`addProgram\`, triggers, the client and \`runProgram\` take the same keys in \`conf\`. A trigger's settings override its program's. Times and sizes need a unit, as in \`500ms\`, \`10m\`, \`6h\`, \`128m\` or \`1g\`. A key may start with \`spark.\`.

## Memory

On a stack, memory comes from the construct's [\`executorMemory\` and \`driverMemory\`](deploy.md#props). A larger executor also has more cores, and runs a task on each. So to give each task twice the memory, double \`executorMemory\` and set \`task.cpus=2\`. For the body, raise both \`driverMemory\` and \`driver.memory\`.

On \`local[N]\`, tasks share half of the machine's memory, unless you set \`executor.memory\`.

## Every setting`;

/** What goes above a new table, by the table's first key. */
export const SECTIONS: Partial<Record<ConfKey, string>> = {
  "app.name": "### Runs",
  "driver.memory":
    "### The driver\n\nThe driver runs the program's [body](programs.md#the-body-and-its-tasks), and holds what its actions return.",
  "default.parallelism": "### Input\n\nSee [how files become tasks](formats.md#how-files-become-tasks).",
  "sql.autoBroadcastJoinThreshold": "### SQL\n\nSee [how a query is cut](sql.md#how-a-query-is-cut).",
  "executor.memory": "### Executors\n\n[Executors](scheduling.md#executors) run the tasks.",
  "task.cpus": "### Tasks and stages\n\nSee [when a task fails](scheduling.md#when-a-task-fails).",
  "scheduler.mode": "### Sharing\n\nSee [how runs and jobs share executors](scheduling.md#sharing).",
  "locality.wait": "### Locality\n\nSee [where a task prefers to run](scheduling.md#locality).",
  speculation: "### Copying slow tasks",
  "excludeOnFailure.enabled": "### Avoiding faulty executors",
};
