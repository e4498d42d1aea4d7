import type { StageReport } from "../client/run-report.ts";
import { stageBar, stageLine } from "./lines.ts";

/** Where progress is drawn. Its text must be plain already. */
export interface Screen {
  /** Adds lines that stay, and shows the stages that are running now: the first few of `total`. */
  show(lines: readonly string[], running: readonly StageReport[], total?: number): void;
  /** The line that stays when a stage has ended. */
  lineFor(stage: StageReport): string | undefined;
}

export function openScreen(stream: NodeJS.WriteStream, terminal = process.env.TERM): Screen {
  return stream.isTTY && terminal !== "dumb" ? new TerminalScreen(stream) : new PipeScreen(stream);
}

/** Leaves only warnings behind. */
export function openPassingScreen(stream: NodeJS.WriteStream): Screen {
  const screen = openScreen(stream);
  return {
    lineFor: () => undefined,
    show: (lines, running, total) =>
      screen instanceof TerminalScreen ? screen.show(lines, running, total) : screen.show(lines, []),
  };
}

const ERASE_BELOW = "\x1b[J";
const WRAP_OFF = "\x1b[?7l";
const WRAP_ON = "\x1b[?7h";
const MAX_BARS = 10;

/** Keeps a bar for each running stage below the lines that stay. */
class TerminalScreen implements Screen {
  readonly lineFor = stageBar;
  #height = 0;

  constructor(private readonly stream: NodeJS.WriteStream) {}

  show(lines: readonly string[], running: readonly StageReport[], total = running.length): void {
    // The cursor cannot go back to a line that has scrolled off the top, and a wrapped bar would count as two.
    const room = Math.min(MAX_BARS, Math.max(1, (this.stream.rows || 24) - 2));
    const bars = running.slice(0, room).map(stageBar);
    if (total > room) bars.push(`and ${total - room} more`);
    const erase = this.#height > 0 ? `\r\x1b[${this.#height}A${ERASE_BELOW}` : "";
    this.stream.write(erase + terminated(lines) + (bars.length > 0 ? WRAP_OFF + terminated(bars) + WRAP_ON : ""));
    this.#height = bars.length;
  }
}

const PIPE_INTERVAL_MS = 5000;

/** Prints a running stage when it is first seen, and then now and again if it has moved. */
class PipeScreen implements Screen {
  readonly lineFor = stageLine;
  readonly #shown = new Map<number, { readonly at: number; readonly done: number }>();

  constructor(private readonly stream: NodeJS.WriteStream) {}

  show(lines: readonly string[], running: readonly StageReport[]): void {
    const at = Date.now();
    const due = running.filter(({ id, tasks }) => {
      const last = this.#shown.get(id);
      return !last || (tasks.done !== last.done && at - last.at >= PIPE_INTERVAL_MS);
    });
    for (const { id, tasks } of due) this.#shown.set(id, { at, done: tasks.done });
    if (lines.length + due.length > 0) this.stream.write(terminated([...lines, ...due.map(stageLine)]));
  }
}

function terminated(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join("");
}
