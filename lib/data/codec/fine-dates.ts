// A `Date` holds milliseconds, but most Parquet timestamps have microseconds. The extra digits are kept in a private
// field, which no program can see, so that a timestamp that is only passed through is written exactly.

/** A constructor that returns its argument lets a subclass give that object a private field. */
function Existing(date: Date): Date {
  return date;
}

class FineDate extends (Existing as unknown as new (date: Date) => Date) {
  readonly #millis = this.getTime();
  readonly #nanos: number;

  constructor(date: Date, nanos: number) {
    super(date);
    this.#nanos = nanos;
  }

  static nanosOf(date: Date): number {
    return #nanos in date && date.#millis === date.getTime() ? date.#nanos : 0;
  }
}

/** An ordinary `Date`, which remembers that it stands for `nanos` past its millisecond. */
export function fineDate(millis: number, nanos: number): Date {
  return nanos === 0 ? new Date(millis) : new FineDate(new Date(millis), nanos);
}

/** What `fineDate` was given, unless the date has been changed since. */
export const extraNanos: (date: Date) => number = FineDate.nanosOf;
