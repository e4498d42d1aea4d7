import { inParallel } from "../core/in-parallel.ts";
import type { Item, ItemKey, Platform } from "../core/ports.ts";
import type { Letter } from "../core/protocol/letters.ts";
import { NewerFormatError } from "../core/protocol/messages.ts";
import { padded } from "./layout.ts";
import { UnreadableRecordError } from "./record-format.ts";
import { Records } from "./records.ts";

/** A round takes this many letters from a mailbox, and leaves the rest to the next. */
const LETTERS_PER_ROUND = 1000;

export interface Delivery<News> {
  /** The letters that come next from each sender, in order. */
  readonly letters: readonly Letter<News>[];
  /** Those letters, and duplicates of earlier ones. All can be deleted once the round is committed. */
  readonly spent: readonly ItemKey[];
}

/** Numbered letters in one partition of the table. Posting a letter twice, or late, is harmless. */
export class Mailbox<News> {
  private readonly records: Records;

  constructor(
    private readonly platform: Platform,
    private readonly pk: string,
  ) {
    this.records = new Records(platform);
  }

  post({ sender, number, news }: Letter<News>, overflow?: string): Promise<void> {
    return this.records.put({ pk: this.pk, sk: `${sender}#${padded(number)}` }, news, { overflow });
  }

  /** `readThrough` gives the number of the last letter taken from a sender. */
  async collect(readThrough: (sender: string) => number): Promise<Delivery<News>> {
    const items = await this.platform.table.query(this.pk, { limit: LETTERS_PER_ROUND });
    const opened = await inParallel(items, async (item) => {
      const cut = item.sk.lastIndexOf("#");
      const [sender, number] = [item.sk.slice(0, cut), Number(item.sk.slice(cut + 1))];
      const news = number > readThrough(sender) ? await this.open(item) : undefined;
      return { key: { pk: item.pk, sk: item.sk }, sender, number, news };
    });

    const letters: Letter<News>[] = [];
    const spent: ItemKey[] = [];
    const taken = new Map<string, number>();
    for (const { key, sender, number, news } of opened) {
      const next = (taken.get(sender) ?? readThrough(sender)) + 1;
      if (number > next || news === "newer") continue;
      spent.push(key);
      if (number < next) continue;
      letters.push({ sender, number, news });
      taken.set(sender, number);
    }
    return { letters, spent };
  }

  private async open(item: Item): Promise<News[] | "newer" | undefined> {
    try {
      return await this.records.open<News[]>(item, "news");
    } catch (error) {
      if (error instanceof NewerFormatError) return "newer";
      if (error instanceof UnreadableRecordError) return undefined;
      throw error;
    }
  }
}
