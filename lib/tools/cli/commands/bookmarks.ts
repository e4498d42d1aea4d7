import { UsageError } from "../../../core/errors.ts";
import { type BookmarkInfo, Bookmarks } from "../../client/bookmarks.ts";
import { plural } from "../../history/units.ts";
import type { CommandInput } from "../command-line.ts";
import { toJson } from "../json.ts";
import { timeOf } from "../lines.ts";
import { note, print } from "../output.ts";
import { table } from "../table.ts";

const HEADER = ["BOOKMARK", "BATCHES", "FILES", "LAST BATCH", "OPEN BATCH"];

interface Verb {
  readonly operands: readonly string[];
  perform(all: Bookmarks, name: string, path: string, asJson: boolean): Promise<void>;
}

const VERBS: Readonly<Record<string, Verb>> = {
  list: {
    operands: [],
    async perform(all, _name, _path, asJson) {
      const list = await all.list();
      if (asJson) return print(toJson(list));
      if (list.length > 0) return print(table(list.map(rowOf), HEADER));
      return note('There are no bookmarks yet. A reader with the option bookmark: "name" makes one.');
    },
  },
  show: {
    operands: ["NAME"],
    async perform(all, name, _path, asJson) {
      const shown = await all.show(name);
      if (asJson) return print(toJson(shown));
      const column = (title: string, lines: readonly string[]): string =>
        table(
          lines.map((line) => [line]),
          [title],
        );
      const files = column(`FILES OF THE ${shown.openBatch ? "OPEN" : "LAST"} BATCH`, shown.paths);
      const tables = shown.tables.length > 0 ? [column("TABLES THAT IT WRITES TO", shown.tables)] : [];
      return print([table([rowOf(shown)], HEADER), ...tables, files].join("\n\n"));
    },
  },
  reset: {
    operands: ["NAME"],
    async perform(all, name, _path, asJson) {
      const before = await all.reset(name);
      note(`Bookmark ${name} is reset. The next run reads every file again. Rows that were already saved stay.`);
      if (asJson) await print(toJson(before));
    },
  },
  forget: repair("forget", "PATH", (files) => `has forgotten ${files}. The next run reads them again, if they exist.`),
  "mark-read": repair("markRead", "PATH", (files) => `has marked ${files} as read. Runs will skip them.`),
  "take-over": repair(
    "takeOver",
    "TABLE",
    (files) => `now continues from where the table left off. It counts ${files} as read.`,
  ),
};

export function bookmarks({ operand, second: name, third: path, options, master }: CommandInput): Promise<void> {
  const verb = Object.entries(VERBS).find(([word]) => word === (operand || "list"))?.[1];
  if (verb?.operands.length !== [name, path].filter(Boolean).length) {
    const forms = Object.entries(VERBS).map(([word, { operands }]) => [word, ...operands].join(" "));
    throw new UsageError(`Usage: flintwork bookmarks, followed by one of: ${forms.join(", ")}`);
  }
  return Bookmarks.using({ master }, (all) => verb.perform(all, name ?? "", path ?? "", Boolean(options.json)));
}

function repair(method: "forget" | "markRead" | "takeOver", operand: string, say: (files: string) => string): Verb {
  return {
    operands: ["NAME", operand],
    async perform(all, name, path, asJson) {
      const files = await all[method](name, path);
      note(`Bookmark ${name} ${say(plural(files, "file"))}`);
      if (asJson) await print(toJson({ name, files }));
    },
  };
}

function rowOf({ name, batches, files, lastBatch, openBatch }: BookmarkInfo): (string | number)[] {
  const last = lastBatch && `${timeOf(lastBatch.closedAt)}, by ${lastBatch.runId}`;
  const open = openBatch && `${openBatch.running ? "being read" : "left unfinished"} by ${openBatch.runId}`;
  return [name, batches, files, last ?? "", open ?? ""];
}
