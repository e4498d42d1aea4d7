import type { Conf } from "../../../../core/conf/settings.ts";
import { isPlain } from "../../../formats/file-bytes.ts";
import type { InputPath, TextFileOptions } from "../../../formats/options.ts";
import { mayCut } from "../../../formats/read-files.ts";
import { type LineParser, type ParseScope, planLines } from "../../../formats/read-lines.ts";
import type { SourcePlan } from "../../../formats/splits.ts";
import { cutEvenly, splitSize, wholeFile } from "../../../formats/splits.ts";
import type { InputFile } from "../../../paths.ts";
import type { Source } from "../../contract.ts";
import { checkInput, listInput } from "../listing/list-input.ts";

/** A format with one record on each line, so that its files can be cut anywhere. */
export function lineSource<T>(
  path: InputPath,
  options: TextFileOptions,
  createParser: (scope: ParseScope) => LineParser<T>,
): Source<T> {
  checkInput(path);
  return {
    plan: async (steps) => planLineFiles(steps.conf, await listInput(steps, path, options), options, createParser),
  };
}

export function planLineFiles<T>(
  conf: Conf,
  files: readonly InputFile[],
  options: TextFileOptions,
  createParser: (scope: ParseScope) => LineParser<T>,
): SourcePlan<T> {
  const size = splitSize(files, conf, options);
  const splits = files.flatMap((file) =>
    mayCut(options) && isPlain(file, options) ? cutEvenly(file, size) : wholeFile(file),
  );
  return planLines(splits, size, options, createParser);
}
