// Files that were joined end to end each keep their header, and it may be spelt or ordered another way.
import { type CsvLayout, loosely, SAVED } from "./csv-layout.ts";
import { fieldParser } from "./csv-syntax.ts";

const NOT_ASCII = 128;

export class LaterHeaders {
  private readonly header: string | undefined;
  private readonly names: readonly string[];
  private readonly initials = new Uint8Array(NOT_ASCII + 1);

  constructor({ header, dialect }: CsvLayout, key: string) {
    const written = (header && fieldParser(dialect)(header)) || [];
    this.header = written.length > 1 ? header : undefined;
    // Names such as `0,1,2` or `a,b` are too like values.
    const hasWords = written.some((name) => /\p{L}{2}/u.test(name));
    // In a saved file, a row that only looks like a header is a record.
    this.names = this.header && hasWords && !SAVED.test(key) ? written.map(loosely) : [];
    const spellings = [" ", ...written, ...this.names, ...this.names.map((name) => name.toUpperCase())];
    for (const text of spellings) if (text) this.initials[Math.min(text.charCodeAt(0), NOT_ASCII)] = 1;
  }

  /** Rules out most rows at once, by the first byte or character of a field. */
  mayBegin(code: number): boolean {
    return this.initials[Math.min(code, NOT_ASCII)] === 1;
  }

  /** How a row lists the columns, if it is a header. */
  orderOf(raw: string, fields: readonly string[]): "same" | "another" | undefined {
    if (raw === this.header) return "same";
    const { names } = this;
    if (fields.length !== names.length) return undefined;
    for (const field of fields) if (field !== "" && !this.mayBegin(field.charCodeAt(0))) return undefined;
    if (!fields.every((field) => names.includes(loosely(field)))) return undefined;
    const own = fields.map(loosely);
    if (!names.every((name) => own.includes(name))) return undefined;
    return own.every((name, at) => name === names[at]) ? "same" : "another";
  }
}
