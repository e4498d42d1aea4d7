/** How one kind of setting is written. `parse` gives `undefined` for text that is not of this kind. */
export interface ValueType<T> {
  readonly expected: string;
  parse(text: string): T | undefined;
}

function withUnits(expected: string, units: Record<string, number>, min: number, max: number): ValueType<number> {
  return {
    expected,
    parse(text) {
      const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(text.toLowerCase()) ?? [];
      const value = Number(amount) === 0 ? 0 : Math.round(Number(amount) * Number(units[unit]));
      return value >= min && value <= max ? value : undefined;
    },
  };
}

const MILLISECONDS = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES = {
  b: 1,
  k: 2 ** 10,
  kb: 2 ** 10,
  m: 2 ** 20,
  mb: 2 ** 20,
  g: 2 ** 30,
  gb: 2 ** 30,
  t: 2 ** 40,
  tb: 2 ** 40,
};

/** In milliseconds. */
export const duration = withUnits("a time with a unit, such as 500ms, 3s or 10m", MILLISECONDS, 0, Infinity);
export const interval = withUnits("a time above zero with a unit, such as 500ms or 3s", MILLISECONDS, 1, Infinity);
export const upToADay = withUnits("a time with a unit, up to 24h", MILLISECONDS, 1, MILLISECONDS.d);
/** The bucket's lifecycle rule keeps scratch data long enough for this, so the two must change together. */
export const MAX_KEEP_FOR_RETRY_DAYS = 3;
export const retryTime = withUnits(
  `a time with a unit, up to ${MAX_KEEP_FOR_RETRY_DAYS}d`,
  MILLISECONDS,
  0,
  MAX_KEEP_FOR_RETRY_DAYS * MILLISECONDS.d,
);

/** In bytes. */
export const size = withUnits("a size with a unit, such as 64k, 128m or 1g", BYTES, 0, Infinity);
export const positiveSize = withUnits("a size above zero with a unit, such as 64k or 128m", BYTES, 1, Infinity);
export const sizeOrNever: ValueType<number> = {
  expected: `${size.expected}, or -1`,
  parse: (text) => (text === "-1" ? -1 : size.parse(text)),
};
export const memory = withUnits("a size of at least 64m, such as 256m or 2g", BYTES, 64 * BYTES.m, Infinity);

function numeric(expected: string, accepts: (value: number) => boolean): ValueType<number> {
  return { expected, parse: (text) => (text !== "" && accepts(Number(text)) ? Number(text) : undefined) };
}

export const count = numeric("a whole number above zero", (value) => Number.isInteger(value) && value > 0);
export const factor = numeric("a number above zero", (value) => value > 0);
export const fraction = numeric("a number from 0 to 1", (value) => value >= 0 && value <= 1);

export function oneOf<const T extends string | boolean>(...values: T[]): ValueType<T> {
  return {
    expected: values.join(" or "),
    parse: (text) => values.find((value) => String(value).toLowerCase() === text.toLowerCase()),
  };
}

/** A short name is refused, since BST is British or Bangladesh time. */
export const timeZone: ValueType<string> = {
  expected: "UTC or a region's time zone, such as Europe/Oslo",
  parse(text) {
    if (/^(UTC|GMT)$/i.test(text)) return "UTC";
    try {
      return text.includes("/")
        ? new Intl.DateTimeFormat("en", { timeZone: text }).resolvedOptions().timeZone
        : undefined;
    } catch {
      return undefined;
    }
  },
};

export const flag: ValueType<boolean> = oneOf(true, false);
export const text: ValueType<string> = { expected: "text", parse: (value) => value || undefined };
