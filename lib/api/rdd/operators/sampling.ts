import { hashKey, mix } from "../../../data/shuffle/keys.ts";
import { filterOperator, flatMapOperator, type Operator } from "./per-record.ts";

/** Above this mean, the probability of drawing zero underflows a double. */
const MAX_POISSON_MEAN = 500;

/** Numbers from 0 up to 1 that depend only on the seed and the partition, so that a retry draws the same. */
export function randomFor(seed: number, partition: number): () => number {
  const stream = hashKey([seed, partition]);
  let counter = hashKey([partition, seed, 1]);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    return (mix(mix(counter) ^ stream) >>> 0) / 2 ** 32;
  };
}

export function sampleOperator<T>(
  withReplacement: boolean,
  fractionOf: (record: T) => number,
  random: () => number,
): Operator<T, T> {
  if (!withReplacement) return filterOperator("sample", (record) => random() < fractionOf(record));
  return flatMapOperator("sample", (record) => new Array<T>(poisson(fractionOf(record), random)).fill(record));
}

function poisson(mean: number, random: () => number): number {
  let count = 0;
  for (let left = mean; left > 0; left -= MAX_POISSON_MEAN) {
    const floor = Math.exp(-Math.min(left, MAX_POISSON_MEAN));
    for (let product = random(); product > floor; product *= random()) count++;
  }
  return count;
}

/** In a program's body, `Math.random` gives every replay the same numbers. */
export function randomSeed(): number {
  return Math.floor(Math.random() * 2 ** 32);
}
