import type { Blobs } from "../../../core/ports.ts";
import type { Steps } from "../../../core/runtime.ts";
import type { InputFile } from "../../paths.ts";
import { countLineFeeds, type LineSplit, recordLimit } from "../line-cutter.ts";
import type { CsvOptions } from "../options.ts";
import { BLOCK_BYTES, LineReader } from "../read-lines.ts";
import { cutEvenly, wholeFile } from "../splits.ts";
import { type CsvLayout, isEnoughForLayout, readLayout } from "./csv-layout.ts";
import type { CsvSplit } from "./csv-parser.ts";
import { endsInQuotes } from "./csv-syntax.ts";

/** The start of a line. */
interface Mark {
  readonly start: number;
  readonly line: number;
}

interface Scan extends Mark {
  readonly quoted: boolean;
}

const SCAN_BYTES_PER_STEP = 256 * 2 ** 20;

/**
 * From the middle of a file, the end of a row looks the same as a line break inside quotes. So the driver follows the
 * quotes from the top, and splits where none is open. `multiline: false` skips this scan.
 */
export async function cutCsv(steps: Steps, file: InputFile, size: number, options: CsvOptions): Promise<CsvSplit[]> {
  const head = await steps.step("read CSV header", [file, size, options], ({ files }) =>
    readHead(files, file, size, options),
  );
  if (!head) return [wholeFile(file)];
  const { layout, bodyStart } = head;
  const even = cutEvenly(file, size).map(({ start }) => start);
  let marks: { start: number; line?: number }[] = [];
  if (options.multiline === false) {
    marks = even.filter((start) => start >= bodyStart && start > 0).map((start) => ({ start }));
  } else {
    const last = even.at(-1) ?? 0;
    for (let scan: Scan = { start: 0, line: 1, quoted: false }; scan.start < file.size; ) {
      if ((marks.at(-1)?.start ?? 0) >= last) break;
      const from = scan;
      const goals = even.filter((start) => start > (marks.at(-1)?.start ?? 0));
      const found = await steps.step("scan CSV", [file, from, goals], ({ files }) =>
        scanPart(files, file, size, layout, from, goals),
      );
      marks.push(...found.marks);
      scan = found.scan;
    }
  }
  return [{ start: 0, line: 1 }, ...marks].map((mark, index) => ({
    file,
    ...mark,
    end: marks[index]?.start ?? file.size,
    layout: index === 0 ? layout : { ...layout, bodyLine: 1 },
  }));
}

function blocksOf(files: Blobs, split: LineSplit, size: number): LineReader {
  const blockBytes = Math.min(BLOCK_BYTES, Math.ceil(size / 8));
  return new LineReader(
    split,
    { compression: "none" },
    { files, metrics: { bytesRead: 0 } },
    recordLimit(),
    blockBytes,
  );
}

/** `bodyStart` is an offset that the header does not reach. */
async function readHead(
  files: Blobs,
  file: InputFile,
  size: number,
  options: CsvOptions,
): Promise<{ layout: CsvLayout; bodyStart: number } | undefined> {
  const lines: string[] = [];
  const ends: number[] = [];
  for await (const block of blocksOf(files, wholeFile(file), size)) {
    for (const line of block.lines) ends[lines.push(line)] = block.end;
    if (isEnoughForLayout(lines, options)) break;
  }
  const layout = readLayout(lines, file.key, options);
  return layout && { layout, bodyStart: ends[layout.bodyLine - 1] ?? 0 };
}

/** Scans on from `from`, and marks the first row that it can after each goal. */
async function scanPart(
  files: Blobs,
  file: InputFile,
  size: number,
  { dialect, bodyLine }: CsvLayout,
  from: Scan,
  goals: readonly number[],
): Promise<{ marks: Mark[]; scan: Scan }> {
  const marks: Mark[] = [];
  const end = Math.min(file.size, from.start + SCAN_BYTES_PER_STEP);
  let scan = from;
  let goal = 0;
  const reader = blocksOf(files, { file, ...from, end }, size);
  for await (const block of reader.bytes()) {
    const { bytes, end: start } = block;
    let { quoted, line } = scan;
    if (bytes.includes('"') || bytes.includes("\r")) {
      const { lines } = reader.cutter.decode(block);
      for (const own of lines.slice(Math.max(0, bodyLine - line))) quoted = endsInQuotes(own, quoted, dialect);
      line += lines.length;
    } else line += countLineFeeds(bytes);
    scan = { start, line, quoted };
    const isRowStart = !quoted && bytes.at(-1) === 0x0a && scan.line >= bodyLine && start < file.size;
    if (!isRowStart || start < (goals[goal] ?? Infinity)) continue;
    marks.push({ start, line: scan.line });
    while (start >= (goals[goal] ?? Infinity)) goal++;
    if (goal === goals.length) break;
  }
  return { marks, scan };
}
