import { parseArgs } from "node:util";
import { closest } from "fastest-levenshtein";
import { UsageError } from "../../core/errors.ts";
import { type CommandName, type CommandUsage, OPTIONS, type OptionName, optionsOf, synopsis, USAGES } from "./usage.ts";

export type Options = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>["values"];

export type Arguments =
  | { readonly type: "version" }
  | { readonly type: "help"; readonly name?: CommandName }
  | {
      readonly type: "command";
      readonly name: CommandName;
      readonly operand: string;
      readonly second?: string;
      readonly third?: string;
      readonly options: Options;
    };

export function parseArguments(given: string[]): Arguments {
  // A query may begin with a comment. No option's name has a space, and one in front keeps it from being taken for one.
  const args = given.map((arg) => (/^--[^=]*\s/.test(arg) ? ` ${arg}` : arg));
  // Not strict, because the checks below can say more than those of `parseArgs`.
  const { values, positionals, tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  if (values.version || values.v) return { type: "version" };
  const [first, ...operands] = positionals;
  if (first === "help")
    return { type: "help", name: operands[0] === undefined ? undefined : commandNamed(operands[0]) };
  if (first === undefined && values.help) return { type: "help" };
  const name = commandNamed(first);
  if (values.help) return { type: "help", name };

  for (const token of tokens) if (token.kind === "option") checkOption(name, token);
  const { operand, optional }: CommandUsage = USAGES[name];
  const extra = operands[[operand, optional].flatMap((words) => words?.split(" ") ?? []).length];
  if (operand && !operands[0]) throw new UsageError(`${operand} is missing. Usage: flintwork ${synopsis(name)}`);
  if (extra !== undefined) {
    const hint =
      operand === "PROGRAM" ? "Give a program's arguments as --arg KEY=VALUE." : `Usage: flintwork ${synopsis(name)}`;
    throw new UsageError(`Did not expect "${extra}". ${hint}`);
  }
  return {
    type: "command",
    name,
    operand: operands[0] ?? "",
    second: operands[1],
    third: operands[2],
    options: values as Options,
  };
}

function commandNamed(word: string | undefined): CommandName {
  const names = Object.keys(USAGES);
  if (word === undefined) throw new UsageError(`Name a command: ${names.join(", ")}. See "flintwork --help".`);
  if (names.includes(word)) return word as CommandName;
  const guess = /\.[cm]?[jt]s$/.test(word) ? `run ${word}` : closest(word, names);
  throw new UsageError(`Unknown command "${word}". Did you mean "flintwork ${guess}"?`);
}

interface GivenOption {
  readonly name: string;
  readonly rawName: string;
  readonly value?: string;
  readonly inlineValue?: boolean;
}

function checkOption(command: CommandName, { name, rawName, value, inlineValue }: GivenOption): void {
  const known = optionsOf(command);
  if (!known.includes(name as OptionName)) {
    const options = known.map((option) => `--${option}`).join(", ");
    throw new UsageError(`"flintwork ${command}" has no option ${rawName}. It has ${options}.`);
  }
  const option = OPTIONS[name as OptionName];
  if (option.type === "boolean") {
    if (value !== undefined) throw new UsageError(`${rawName} takes no value`);
  } else if (value === undefined || (!inlineValue && value.startsWith("--"))) {
    throw new UsageError(`${rawName} needs a value, as in ${rawName} ${option.value}`);
  }
}

/** The `KEY=VALUE`s of a repeated option. A later value replaces an earlier one. */
export function pairs(option: "arg" | "conf", written: readonly string[] = []): Record<string, string> {
  return Object.fromEntries(
    written.map((pair) => {
      const at = pair.indexOf("=");
      if (at < 1) throw new UsageError(`--${option} takes KEY=VALUE, not "${pair}"`);
      return [pair.slice(0, at).trim(), pair.slice(at + 1)];
    }),
  );
}

export function wholeNumber(option: OptionName, written: string, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  if (/^\d+$/.test(written) && Number(written) >= min && Number(written) <= max) return Number(written);
  const range = max === Number.MAX_SAFE_INTEGER ? "" : ` from ${min} to ${max}`;
  throw new UsageError(`--${option} takes a whole number${range}, not "${written}"`);
}
