/** Something with partitions: an RDD, as the program or the driver sees it. */
interface Partitioned {
  readonly numPartitions: number;
}

/**
 * Flattens nested parts, in order. It uses no recursion, since a program's loop can nest them very deeply. `partsOf`
 * returns undefined for a leaf.
 */
export function leavesOf<T>(parts: readonly T[], partsOf: (part: T) => readonly T[] | undefined): T[] {
  const leaves: T[] = [];
  const stack = parts.toReversed();
  for (let part = stack.pop(); part !== undefined; part = stack.pop()) {
    const inner = partsOf(part);
    if (!inner) leaves.push(part);
    else for (const each of inner.toReversed()) stack.push(each);
  }
  return leaves;
}

/** The partitions of a union of unions, each traced to its source in one search, however deep the nesting. */
export class Concatenation<T extends Partitioned> {
  private readonly leaves: readonly T[];
  private readonly starts: readonly number[];

  constructor(parts: readonly T[], partsOf: (part: T) => readonly T[] | undefined) {
    this.leaves = leavesOf(parts, (part) => (part.numPartitions === 0 ? [] : partsOf(part)));
    this.starts = startsOf(this.leaves);
  }

  at(partition: number): [source: T, partition: number] {
    let [low, high] = [0, this.starts.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if ((this.starts[middle] as number) <= partition) low = middle;
      else high = middle - 1;
    }
    return [this.leaves[low] as T, partition - (this.starts[low] as number)];
  }
}

/** Where each part's partitions begin, when they follow each other. */
export function startsOf(parts: readonly Partitioned[]): number[] {
  let end = 0;
  return parts.map(({ numPartitions }) => {
    end += numPartitions;
    return end - numPartitions;
  });
}
