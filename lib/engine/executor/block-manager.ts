import { appendFileSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { BlockId, TaskOutput } from "../../core/protocol/tasks.ts";
import type { Block, BlockStore } from "../../core/runtime.ts";

interface Entry {
  readonly id: BlockId;
  readonly block: Block;
  /** What it takes in memory. */
  readonly bytes: number;
  readonly useDisk: boolean;
}

/** One run's cached partitions in one executor. */
export class BlockManager implements BlockStore {
  /** Least recently used first. */
  private readonly entries = new Map<string, Entry>();
  /** Whether each block that has come or gone since the last report is here now. */
  private readonly changes = new Map<string, { readonly id: BlockId; readonly held: boolean }>();
  private trash: string[] = [];
  private used = 0;
  private filesMade = 0;

  constructor(
    private readonly capacity: number,
    private readonly folder: string,
  ) {}

  async get(id: BlockId): Promise<Block | undefined> {
    const entry = this.entries.get(keyOf(id));
    if (entry && this.entries.delete(keyOf(id))) this.entries.set(keyOf(id), entry);
    return entry?.block;
  }

  async put(id: BlockId, block: Block, useDisk: boolean): Promise<void> {
    const existing = this.entries.get(keyOf(id));
    if (existing) this.remove(existing);
    if ("file" in block) return this.addFile(id, (file) => renameSync(block.file, file));
    const bytes = block.chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    if (this.makeRoom(bytes, id.rddId)) this.add({ id, block, bytes, useDisk });
    else if (useDisk) this.spill(id, block.chunks);
  }

  unpersist(rddId: number): void {
    for (const entry of [...this.entries.values()]) if (entry.id.rddId === rddId) this.remove(entry);
  }

  takeChanges(): Pick<TaskOutput, "cached" | "evicted"> {
    const changes = [...this.changes.values()];
    this.changes.clear();
    const [cached, evicted] = [changes.filter(({ held }) => held), changes.filter(({ held }) => !held)];
    return {
      ...(cached.length > 0 && { cached: cached.map(({ id }) => id) }),
      ...(evicted.length > 0 && { evicted: evicted.map(({ id }) => id) }),
    };
  }

  /** Call only when no task is running, since a task may still be reading a file that has been evicted. */
  emptyTrash(): void {
    for (const file of this.trash) rmSync(file, { force: true });
    this.trash = [];
  }

  /**
   * As in Spark, an RDD never evicts its own blocks. Otherwise a scan of an RDD that does not fit would never hit the
   * cache.
   */
  private makeRoom(bytes: number, rddId: number): boolean {
    const victims: Entry[] = [];
    let free = this.capacity - this.used;
    for (const entry of this.entries.values()) {
      if (free >= bytes) break;
      if (entry.bytes === 0 || entry.id.rddId === rddId) continue;
      victims.push(entry);
      free += entry.bytes;
    }
    if (free < bytes) return false;
    for (const victim of victims) {
      this.remove(victim);
      if (victim.useDisk && "chunks" in victim.block) this.spill(victim.id, victim.block.chunks);
    }
    return true;
  }

  private spill(id: BlockId, chunks: readonly Uint8Array[]): void {
    this.addFile(id, (file) => {
      for (const chunk of chunks) appendFileSync(file, chunk);
    });
  }

  private addFile(id: BlockId, write: (file: string) => void): void {
    const file = join(this.folder, `block-${this.filesMade++}`);
    try {
      mkdirSync(this.folder, { recursive: true });
      write(file);
      this.add({ id, block: { file }, bytes: 0, useDisk: true });
    } catch {
      // A full disk only means that the partition is computed again.
      rmSync(file, { force: true });
    }
  }

  private add(entry: Entry): void {
    this.entries.set(keyOf(entry.id), entry);
    this.changes.set(keyOf(entry.id), { id: entry.id, held: true });
    this.used += entry.bytes;
  }

  private remove({ id, block, bytes }: Entry): void {
    this.entries.delete(keyOf(id));
    this.changes.set(keyOf(id), { id, held: false });
    this.used -= bytes;
    if ("file" in block) this.trash.push(block.file);
  }
}

function keyOf({ rddId, partition }: BlockId): string {
  return `${rddId}/${partition}`;
}
