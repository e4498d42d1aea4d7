/** Values in key order, as a table's partition or a bucket keeps them. */
export class SortedMap<V> {
  private readonly keys: string[] = [];
  private readonly values = new Map<string, V>();

  get(key: string): V | undefined {
    return this.values.get(key);
  }

  set(key: string, value: V): void {
    if (!this.values.has(key)) this.keys.splice(this.indexOf(key), 0, key);
    this.values.set(key, value);
  }

  delete(key: string): void {
    if (this.values.delete(key)) this.keys.splice(this.indexOf(key), 1);
  }

  /** The values from the key `first` on, for as long as `wanted` says so. */
  from(first: string, wanted: (value: V, taken: number) => boolean): V[] {
    const found: V[] = [];
    for (let index = this.indexOf(first); index < this.keys.length; index++) {
      const value = this.values.get(this.keys[index] as string) as V;
      if (!wanted(value, found.length)) break;
      found.push(value);
    }
    return found;
  }

  private indexOf(key: string): number {
    let [low, high] = [0, this.keys.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.keys[middle] as string) < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
