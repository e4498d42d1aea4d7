import { known } from "../../../lib/core/known.ts";
import type { Cloud } from "../world/cloud.ts";
import { type Row, tagOf, toJsonl } from "./plan.ts";
import type { Mishap, Upload } from "./scenario.ts";
import { idsOf, isData } from "./stored-tables.ts";

/** An upload, and what has become of it. */
export interface Arrival extends Upload {
  readonly tag: string;
  readonly inbox: string;
  /** Its key and rows now. */
  now: Upload;
  readonly mishaps: Mishap["type"][];
}

/** Makes the uploads and their mishaps, and remembers what every file of the bucket has held. */
export class Inboxes {
  readonly arrivals: Arrival[] = [];
  readonly onMishap: ((arrival: Arrival) => void)[] = [];
  private readonly contents = new Map<string, string[]>();

  constructor(private readonly cloud: Cloud) {
    cloud.files.watchers.push((key, bytes) => bytes && isData(key) && this.remember(key));
  }

  idsAt(key: string, etag: string): string[] {
    return known(this.contents.get(`${key} ${etag}`));
  }

  in(inboxes: readonly string[]): Arrival[] {
    return this.arrivals.filter(({ inbox }) => inboxes.includes(inbox));
  }

  upload({ key, rows }: Upload): void {
    const [tag, inbox] = [tagOf(known(rows[0]).id), key.slice(0, key.lastIndexOf("/"))];
    this.arrivals.push({ key, rows, tag, inbox, now: { key, rows }, mishaps: [] });
    this.put(key, rows);
  }

  befall({ type, key: first }: Mishap): void {
    const { files, around } = this.cloud;
    const arrival = known(this.arrivals.find(({ key }) => key === first));
    const { key, rows } = arrival.now;
    const count = arrival.mishaps.push(type);
    around.trace?.("user", `${type}: ${key}`);
    if (type === "grow") arrival.now = { key, rows: [...rows, { day: "mon", id: `${arrival.tag}-mon-${count}` }] };
    if (type === "move") {
      arrival.now = { key: key.replace(/\/(?=[^/]*$)/, "/done/"), rows };
      files.set(key, undefined);
    }
    this.put(arrival.now.key, arrival.now.rows);
    // An object that was uploaded in parts, or is encrypted by KMS, gets another ETag whenever it is copied.
    if (type === "copy onto itself" || around.random.chance(0.5)) {
      files.retag(arrival.now.key);
      this.remember(arrival.now.key);
    }
    for (const listener of this.onMishap) listener(arrival);
  }

  put(key: string, rows: readonly Row[]): void {
    this.cloud.files.set(key, Buffer.from(toJsonl(rows)));
    this.remember(key);
  }

  private remember(key: string): void {
    const blob = known(this.cloud.files.find(key));
    this.contents.set(`${key} ${blob.etag}`, idsOf(blob));
  }
}
