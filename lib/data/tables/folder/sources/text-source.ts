import { checkOptions } from "../../../../core/checks.ts";
import type { InputPath, TextFileOptions, TextRow } from "../../../formats/options.ts";
import { type LineParser, linesFormat, type ParseScope } from "../../../formats/read-lines.ts";
import { RecordCollector } from "../../../formats/record-collector.ts";
import type { RecordSource } from "../../contract.ts";
import { LINE_RULES, TEXT_RULES } from "../../option-rules.ts";
import { folderSource } from "./folder-source.ts";

export function textSource<const O extends TextFileOptions = TextFileOptions>(
  path: InputPath,
  options: O = {} as O,
): RecordSource<TextRow<O>> {
  checkOptions<TextFileOptions>(options, { ...TEXT_RULES, ...LINE_RULES });
  const format = linesFormat(options, (scope) => textParser(options, scope));
  return folderSource(path, options, format) as RecordSource<TextRow<O>>;
}

function textParser(options: TextFileOptions, scope: ParseScope): LineParser<unknown> {
  const records = new RecordCollector(options, scope);
  const isBare = options.pathColumn === undefined && options.onInvalid !== "keep";
  return {
    parse({ lines, line, isDamaged }) {
      if (isBare && !isDamaged) return lines;
      for (const [index, text] of lines.entries()) records.add(text, text, line + index);
      return records.take();
    },
  };
}
