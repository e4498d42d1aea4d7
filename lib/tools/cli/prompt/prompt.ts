import { createInterface } from "node:readline";
import { note, printError } from "../output.ts";
import type { Ask } from "./ask.ts";
import { addToHistory, HISTORY_SIZE, readHistory } from "./history.ts";
import { onOneLine, splitStatements } from "./statements.ts";

const MAX_ROWS = 1000;

/** Reads queries from a terminal until Ctrl-D. A query that fails ends nothing but itself. */
export async function openPrompt(ask: Ask, stopped: AbortSignal): Promise<void> {
  const history = readHistory();
  const { stdin: input, stderr: output } = process;
  const reader = createInterface({ input, output, history: [...history], historySize: HISTORY_SIZE, signal: stopped });
  const lines: string[] = [];
  let [pending, isClosed] = ["", false];
  /** While a query runs: the first Ctrl-C aborts the first of these, and a later one the other. */
  let running: [first: AbortController, again: AbortController] | undefined;
  let wake = (): void => {};

  const showPrompt = (): void => {
    reader.setPrompt(pending ? "  ... " : "sql> ");
    reader.prompt(true);
  };
  // Readline would keep each line, and not each query.
  let recalled: string[] = [];
  const resetHistory = (): unknown => recalled.splice(0, recalled.length, ...history);
  reader.on("history", (own) => {
    recalled = own;
    resetHistory();
  });
  reader.on("line", (line) => {
    lines.push(line);
    wake();
  });
  reader.on("close", () => {
    isClosed = true;
    wake();
  });
  stopped.addEventListener("abort", () => running?.[0].abort());
  reader.on("SIGINT", () => {
    lines.length = 0;
    pending = "";
    if (running) return running.find(({ signal }) => !signal.aborted)?.abort();
    reader.write("", { ctrl: true, name: "e" });
    output.write("^C\n");
    Object.assign(reader, { line: "", cursor: 0, prevRows: 0 });
    showPrompt();
  });

  async function run(statement: string): Promise<boolean> {
    const entry = `${onOneLine(statement)};`;
    if (history[0] !== entry) {
      addToHistory(entry);
      history.unshift(entry);
    }
    resetHistory();
    const [first, again] = [new AbortController(), new AbortController()];
    running = [first, again];
    await ask(statement, { first: first.signal, again: again.signal }, MAX_ROWS).catch(printError);
    running = undefined;
    return !first.signal.aborted;
  }

  note("End each query with a semicolon, as in: from 'orders.csv' limit 5;\nPress Ctrl-D to exit.");
  while (!stopped.aborted) {
    const line = lines.shift();
    if (line === undefined) {
      if (isClosed) break;
      showPrompt();
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    } else if (!pending && /^\s*[.\\]?(exit|quit|q)\s*;?\s*$/i.test(line)) {
      return reader.close();
    } else {
      const { statements, rest } = splitStatements(`${pending}${line}\n`);
      pending = rest;
      for (const statement of statements) if (!(await run(statement))) break;
    }
  }
  output.write("\n");
}
