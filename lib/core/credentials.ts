// Errors, logs and events are stored and shown to others, so credentials are redacted from them. A credential is
// recognised by its field's name, by its shape, or by matching a secret from the environment or from `sc.lazy`.

export const REDACTED = "[redacted]";

/** If a name ends in one of these, its value is always a credential. */
const ALWAYS = [
  "pass(?:word|wd|phrase)|secret(?:[-_]?string)?|authorization|cookies?|credentials?|(?<![a-z])(?:pwd|jwt)",
  "(?:api|access|account|app|auth|client|consumer|encryption|functions|license|master|private|secret|signing|subscription)[-_]?key",
  "(?<![a-z])x-(?!idempotency)[a-z-]{0,30}key",
  "(?:access|api|auth|bearer|bot|id|private|refresh|security|session)[-_]?token",
].join("|");
/**
 * These are also ordinary words, as in a parser's "token". So in free text, the value must also look like a credential.
 */
const OFTEN = "(?<!unexpected )token|signature|(?<![a-z])(?:auth|pass)";
const IS_ALWAYS = new RegExp(`(?:${ALWAYS})$`, "i");
const IS_NAME = new RegExp(`(?:${ALWAYS}|${OFTEN})$`, "i");

/** As in a header, JSON, JSON inside JSON, what `console.log` prints, a list of raw headers or a connection string. */
const NAMED = new RegExp(
  String.raw`(${ALWAYS}|${OFTEN})(\\?["']?[ \t]?(?::|=>?)[ \t]?(?:\x1b\[\d+m)?|(?<=--[\w-]{1,40}) (?!-)|(?<=["'](?:[\w-]{1,40}-\w+|authorization|cookie))["'],\s{0,40}(?=["']))` +
    String.raw`(\\".*?\\"|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|\[\s*["'][^\]]*\]|(?:(?:Bearer|Basic|Token) )?[^\s"'\\&;,{}[\]()]+)`,
  "gi",
);
/** These headers' values hold spaces and semicolons, so the rest of the line is redacted. */
const HEADER_LINE = /((?:authorization|cookie): )(?![\s"'[{]|undefined|null)(?:(?!\\r)[^\r\n])+/gi;
const IN_ADDRESS = [
  /(:\/\/[^\s/:@"']*:)[^\s/"']+(?=@)/g,
  /(https?:\/\/)[^\s/:@"']{16,}(?=@|:)(?=(?::[^\s/@"']*)?@)/g,
  // `key` and `code` can also hold a currency, a country or a file name, so such values are left alone.
  /([?&](?:key|code)=)(?!(?:\w{1,5}|[\w%/=-]+\.(?:csv|jsonl?|parquet|txt)(?:\.gz)?)(?:[\s&#"']|$))[^\s&#"'\\]+/gi,
  /([?&](?:sig|appid|token|signature|x-(?:amz|goog)-signature|auth|pass)=)[^\s&#"'\\]+/gi,
  /(\bcurl .{0,200}?(?:-u|--user) ["']?[^\s:]*:)[^\s"']+/g,
  /((?:'(?:key|sig|appid)' => |(?:params|query|qs)"?: ?\{[^{}]{0,200}?\bkey"?: ?)["'])[^"']+/g,
  /(hooks\.slack\.com\/\w+\/|discord(?:app)?\.com\/api\/webhooks\/|api\.telegram\.org\/bot)[\w/:-]{16,}/g,
];
const SHAPES = [
  /\b(Bearer )(?=[\w.~+/-]*[\d._-]\w|[\w]{20})[\w.~+/=-]{6,}/g,
  /\b(Basic )(?=[a-zA-Z]+[a-z][A-Z]|[a-zA-Z]*[\d=])[A-Za-z\d+/]{8,}={0,2}/g,
  /()\b(?:eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_(?:live|test)_)[\w-]{16,})/g,
  /(-----BEGIN [A-Z ]*PRIVATE KEY-----)[\s\S]*?(?=-----END|$)/g,
];
const MIN_LENGTH = 8;
const MAX_REMEMBERED = 100;

const remembered = new Set<string>();

let knowsEnvironment = false;

/** Whether a field or a header holds a credential. `parent` is the name of the field that it is in. */
export function isCredential(name: string, value: unknown, parent = ""): boolean {
  if (value === undefined || value === null || typeof value === "boolean") return false;
  if (IS_ALWAYS.test(name) || (/^(params|query|qs|searchParams)$/.test(parent) && /^(key|sig|appid)$/i.test(name)))
    return true;
  return IS_NAME.test(name) && (typeof value === "string" ? value.length > 3 : /auth$/i.test(name));
}

/**
 * Remembers the credentials in a value of `sc.lazy`, to redact them wherever they appear. They are the value itself, or
 * its fields whose names suggest one.
 */
export function rememberCredentials(value: unknown): void {
  const fields = value?.constructor === Object ? Object.entries(Object.getOwnPropertyDescriptors(value)) : [];
  const named = fields.flatMap(([name, field]) => (isCredential(name, field.value) ? [field.value] : []));
  for (const each of [...named, ...(typeof value === "string" && looksRandom(value.trim()) ? [value] : [])]) {
    if (typeof each === "string" && each.length >= MIN_LENGTH && remembered.size < MAX_REMEMBERED) {
      remembered.add(each.trim());
    }
  }
}

/** Remembers the secrets in the environment now, because listing it for every printed line is too slow. */
export function rememberEnvironment(): void {
  knowsEnvironment = true;
  for (const [name, value = ""] of Object.entries(process.env)) {
    const isPlain = /^[a-z]+$/.test(value) || /^(OLD)?PWD$/.test(name) || value.startsWith("/");
    const isSecret = IS_ALWAYS.test(name) || (/(token|_key|_pass|_pat)$/i.test(name) && looksRandom(value));
    if (isSecret && !isPlain && value.length >= MIN_LENGTH) remembered.add(value);
  }
}

export function withoutCredentials(text: string): string {
  if (!knowsEnvironment) rememberEnvironment();
  let result = text;
  for (const value of remembered) result = result.replaceAll(value, REDACTED);
  for (const pattern of [HEADER_LINE, ...IN_ADDRESS, ...SHAPES]) result = result.replace(pattern, `$1${REDACTED}`);
  return result.replace(NAMED, (whole, name: string, between: string, value: string, at: number, all: string) => {
    const quote = /^\\?["']/.exec(value)?.[0] ?? "";
    const isProse = /^[a-z]+$/i.test(value) && between.endsWith(": ") && /^ [a-z]/.test(all.slice(at + whole.length));
    const isNothing = /^(undefined|null|true|false|required|missing|Bearer|Basic|""|'')$/i.test(value);
    const isSure = IS_ALWAYS.test(name) || (quote !== "" && /^(auth|pass)$/i.test(name));
    const isSecret = isSure ? !isProse && !isNothing : looksRandom(value.replace(/\\?["']/g, ""));
    return isSecret ? `${name}${between}${quote}${REDACTED}${quote}` : whole;
  });
}

/** A run's arguments, with credentials redacted. */
export function shownArgs(args: Readonly<Record<string, string>>): Record<string, string> {
  const shown = (name: string, value: string): string =>
    IS_ALWAYS.test(name) || (IS_NAME.test(name) && looksRandom(value)) ? REDACTED : withoutCredentials(value);
  return Object.fromEntries(Object.entries(args).map(([name, value]) => [name, shown(name, value)]));
}

function looksRandom(text: string): boolean {
  if (!/^[\w+=~-][\w+/=.:~%-]{5,4095}$/.test(text) || /:\/\/|^arn:|^[a-z]{2}-[a-z]+-\d$|\.[a-z]{2,7}$/.test(text))
    return false;
  return text.length >= 20 || (/\d/.test(text) && /[a-z]/i.test(text)) || /\w[-_]\w+[-_]\w/.test(text);
}
