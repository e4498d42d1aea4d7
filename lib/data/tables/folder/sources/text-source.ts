import { checkOptions } from "../../../../core/checks.ts";
import type { InputPath, TextFileOptions, TextRow } from "../../../formats/options.ts";
import type { LineParser, ParseScope } from "../../../formats/read-lines.ts";
import { RecordCollector } from "../../../formats/record-collector.ts";
import type { Source } from "../../contract.ts";
import { LINE_RULES, TEXT_RULES } from "../../option-rules.ts";
import { lineSource } from "./line-source.ts";

export function textSource<const O extends TextFileOptions = TextFileOptions>(
  path: InputPath,
  options: O = {} as O,
): Source<TextRow<O>> {
  checkOptions<TextFileOptions>(options, { ...TEXT_RULES, ...LINE_RULES });
  return lineSource(path, options, (scope) => textParser(options, scope)) as Source<TextRow<O>>;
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
