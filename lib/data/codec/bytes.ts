const NUMBERS = { uint8: 0, int32: 1, float64: 2 } as const;
const ENCODINGS = ["latin1", "utf8", "utf16le"] as const;
/** Strings are joined and converted together, up to about this many characters at a time. */
const TEXT_LENGTH = 1 << 20;

/** Appends columns of numbers and strings to a buffer that grows. Equal values always give equal bytes. */
export class ByteWriter {
  #buffer = Buffer.allocUnsafe(1024);
  #view = viewOf(this.#buffer);
  #length = 0;

  uint8(value: number): void {
    const at = this.#reserve(1);
    this.#view.setUint8(at, value);
  }

  uint32(value: number): void {
    const at = this.#reserve(4);
    this.#view.setUint32(at, value, true);
  }

  bytes(bytes: Uint8Array): void {
    this.uint32(bytes.length);
    const at = this.#reserve(bytes.length);
    this.#buffer.set(bytes, at);
  }

  numbers(values: readonly number[]): void {
    const type = narrowestType(values);
    this.uint8(type);
    const count = values.length;
    const at = this.#reserve(count * (type === NUMBERS.uint8 ? 1 : type === NUMBERS.int32 ? 4 : 8));
    const view = this.#view;
    for (let i = 0; i < count; i++) {
      const value = values[i] as number;
      if (type === NUMBERS.uint8) view.setUint8(at + i, value);
      else if (type === NUMBERS.int32) view.setInt32(at + 4 * i, value, true);
      // NaN has many bit patterns. Always write the same one, so that equal values give equal bytes.
      else view.setFloat64(at + 8 * i, Number.isNaN(value) ? Number.NaN : value, true);
    }
  }

  strings(values: readonly string[]): void {
    const lengths = values.map((value) => value.length);
    this.numbers(lengths);
    for (let start = 0; start < values.length; ) {
      let end = start;
      for (let total = 0; end < values.length && total < TEXT_LENGTH; end++) total += lengths[end] as number;
      this.uint32(end - start);
      this.#text(values.slice(start, end).join(""));
      start = end;
    }
  }

  /**
   * Gives a copy that shares its memory with nothing, so that it can be kept or moved to another thread. It begins with
   * `room` bytes for the caller to fill. The writer is then empty again.
   */
  finish(room = 0): Uint8Array {
    const bytes = new Uint8Array(Buffer.allocUnsafeSlow(room + this.#length).buffer);
    this.#buffer.copy(bytes, room, 0, this.#length);
    this.#length = 0;
    return bytes;
  }

  #text(text: string): void {
    const utf8Length = Buffer.byteLength(text);
    // UTF-8 cannot hold half of a surrogate pair.
    const encoding = utf8Length === text.length ? "latin1" : /\p{Surrogate}/u.test(text) ? "utf16le" : "utf8";
    const length = encoding === "utf16le" ? 2 * text.length : utf8Length;
    this.uint8(ENCODINGS.indexOf(encoding));
    this.uint32(length);
    const at = this.#reserve(length);
    this.#buffer.write(text, at, length, encoding);
  }

  /** May replace the buffer and its view. */
  #reserve(bytes: number): number {
    const at = this.#length;
    this.#length += bytes;
    if (this.#length > this.#buffer.length) {
      const grown = Buffer.allocUnsafe(Math.ceil(1.5 * this.#length));
      this.#buffer.copy(grown, 0, 0, at);
      this.#buffer = grown;
      this.#view = viewOf(grown);
    }
    return at;
  }
}

/** Reads what a `ByteWriter` wrote. */
export class ByteReader {
  readonly #buffer: Buffer;
  readonly #view: DataView;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#view = viewOf(bytes);
  }

  uint8(): number {
    return this.#view.getUint8(this.#skip(1));
  }

  uint32(): number {
    return this.#view.getUint32(this.#skip(4), true);
  }

  bytes(): Buffer {
    const at = this.#skip(this.uint32());
    return this.#buffer.subarray(at, this.#at);
  }

  numbers(count: number): number[] {
    const type = this.uint8();
    const at = this.#skip(count * (type === NUMBERS.uint8 ? 1 : type === NUMBERS.int32 ? 4 : 8));
    const view = this.#view;
    if (type === NUMBERS.float64) {
      const floats = new Array<number>(count);
      for (let i = 0; i < count; i++) floats[i] = view.getFloat64(at + 8 * i, true);
      return floats;
    }
    // Use a separate array for integers. Otherwise V8 would optimise this code for floats, and box every integer.
    const integers = new Array<number>(count);
    for (let i = 0; i < count; i++) {
      integers[i] = type === NUMBERS.uint8 ? view.getUint8(at + i) : view.getInt32(at + 4 * i, true);
    }
    return integers;
  }

  strings(count: number): string[] {
    const lengths = this.numbers(count);
    const values = new Array<string>(count);
    for (let i = 0; i < count; ) {
      const end = i + this.uint32();
      const encoding = ENCODINGS[this.uint8()];
      const text = this.bytes().toString(encoding);
      for (let at = 0; i < end; i++) {
        const start = at;
        at += lengths[i] as number;
        values[i] = text.slice(start, at);
      }
    }
    return values;
  }

  #skip(bytes: number): number {
    const at = this.#at;
    this.#at += bytes;
    if (this.#at > this.#buffer.length) throw new RangeError("The encoded data ends too soon");
    return at;
  }
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

function narrowestType(values: readonly number[]): number {
  let bits = 0;
  for (let i = 0; i < values.length; i++) {
    const value = values[i] as number;
    if ((value | 0) !== value || (value === 0 && 1 / value < 0)) return NUMBERS.float64;
    bits |= value;
  }
  return bits >>> 8 === 0 ? NUMBERS.uint8 : NUMBERS.int32;
}

export function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
