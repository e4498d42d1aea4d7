import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { crc32 } from "node:zlib";

/** Gives a whole number from 0 up to, but not including, `limit`. */
type Random = (limit: number) => number;

/** One folder of input: how many lines it has, and how to make each in turn. */
type Dataset = readonly [lines: number, line: (index: number) => string];

export type Generator = (size: number, random: Random) => Record<string, Dataset>;

export interface Input {
  readonly name: string;
  readonly size: number;
  readonly generate?: Generator;
}

const FILES = 8;
const LETTERS = "abcdefghijklmnopqrstuvwxyz";
const ALPHANUMERIC = `${LETTERS}${LETTERS.toUpperCase()}0123456789`;

/** `size` words, twelve to a line, from a vocabulary 180 times smaller. The word of rank r has weight 1/r. */
export const zipfText: Generator = (size, random) => {
  const vocabulary = new Set<string>();
  // The length follows from the rank, so that the input has the same size for every seed.
  const lengths = [6, 5, 7, 4, 8];
  while (vocabulary.size < size / 180) {
    vocabulary.add(text(LETTERS, lengths[vocabulary.size % lengths.length] as number, random));
  }
  const words = [...vocabulary];
  let total = 0;
  const cumulative = Float64Array.from(words, (_, rank) => (total += 1 / (rank + 1)));
  const word = () => words[firstAbove(cumulative, (random(2 ** 32) / 2 ** 32) * total)];
  return { text: [Math.ceil(size / 12), () => Array.from({ length: 12 }, word).join(" ")] };
};

/** `size` lines of 100 bytes with the newline. The first ten are the key. */
export const keyedLines: Generator = (size, random) => ({ lines: [size, () => text(ALPHANUMERIC, 99, random)] });

/** `size` orders, thirty to a customer on average, in fifty countries. */
export const ordersAndCustomers: Generator = (size, random) => {
  const customers = Math.ceil(size / 30);
  return {
    orders: [size, (order) => `${order},${random(customers)},${1 + random(50_000)}`],
    customers: [customers, (customer) => `${customer},${text(LETTERS, 12, random)},country-${random(50)}`],
  };
};

/** `size` edges, ten from a page on average. Pages with low numbers are linked to most. */
export const edges: Generator = (size, random) => {
  const pages = Math.ceil(size / 10);
  return { edges: [size, () => `${random(pages)} ${Math.floor(random(pages) ** 2 / pages)}`] };
};

/** `size` distinct keys. Key i comes twice, in different files: with the value i % 1000, and with 1. */
export const repeatedKeys: Generator = (size, random) => {
  // Multiplying by an odd number shuffles the 32-bit integers, so no two keys collide.
  const odd = random(2 ** 32) | 1;
  const key = (index: number) => `key-${(Math.imul(index, odd) >>> 0).toString(16)}`;
  return { pairs: [2 * size, (index) => (index < size ? `${key(index)},${index % 1000}` : `${key(index - size)},1`)] };
};

/** Returns the folder that holds an input, which is generated on first use and again when this file changes. */
export function prepareInput({ name, size, generate }: Input, seed: number): string {
  const folder = resolve(`.bench/inputs/${name}-${size}-seed${seed}-${fingerprint("test/bench/inputs.ts")}`);
  if (!existsSync(folder)) {
    const partial = `${folder}.partial`;
    rmSync(partial, { recursive: true, force: true });
    mkdirSync(partial, { recursive: true });
    for (const [part, dataset] of Object.entries(generate?.(size, seeded(seed)) ?? {})) {
      write(`${partial}/${part}`, dataset);
    }
    renameSync(partial, folder);
  }
  // Fills the page cache, so that the first engine does not pay for the disk.
  for (const file of readdirSync(folder, { recursive: true, encoding: "utf8" })) {
    if (file.endsWith(".txt")) readFileSync(`${folder}/${file}`);
  }
  return folder;
}

export function fingerprint(file: string): string {
  return crc32(readFileSync(file)).toString(16);
}

function write(folder: string, [lines, line]: Dataset): void {
  mkdirSync(folder);
  let index = 0;
  for (let file = 0; file < FILES; file++) {
    const end = (lines * (file + 1)) / FILES;
    while (index < end) {
      let chunk = "";
      while (index < end && chunk.length < 2 ** 18) chunk += `${line(index++)}\n`;
      appendFileSync(`${folder}/part-${file}.txt`, chunk);
    }
  }
}

/** A counter put through MurmurHash3's finaliser. */
function seeded(seed: number): Random {
  let state = seed | 0;
  return (limit) => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return Math.floor((((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32) * limit);
  };
}

function text(alphabet: string, length: number, random: Random): string {
  const codes: number[] = [];
  while (codes.length < length) codes.push(alphabet.charCodeAt(random(alphabet.length)));
  return String.fromCharCode(...codes);
}

function firstAbove(sorted: Float64Array, value: number): number {
  let low = 0;
  let high = sorted.length - 1;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] as number) > value) high = middle;
    else low = middle + 1;
  }
  return low;
}
