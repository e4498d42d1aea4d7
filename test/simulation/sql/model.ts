export interface Order {
  readonly id: number;
  readonly day: string;
  readonly shop: number;
  readonly amount: number;
}

export interface Total {
  readonly region: string;
  readonly orders: number;
  readonly amount: number;
}

/** What one run does. */
export type Work =
  /** Appends a file of the inbox to the table. */
  | { readonly type: "load"; readonly file: string; readonly orders: readonly Order[] }
  /** Adds to every amount, in place. */
  | { readonly type: "raise"; readonly by: number }
  /** Joins the table to the shops, and overwrites the mart with each region's totals. */
  | { readonly type: "summarise"; readonly atLeast: number }
  /** Returns the table's rows. */
  | { readonly type: "read" };

export type Plan = Work & {
  readonly partitionBy?: "day";
  /** Where the first run meets a service that is down. Its retries do not. */
  readonly fails?: "before" | "after";
};

export const [TABLE, MART, SHOPS] = ["s3://data/orders", "s3://data/mart", "s3://data/shops.csv"];
export const REGIONS = ["north", "south", "north", "east"];

/** The table and the mart, on plain arrays. */
export class Model {
  orders: readonly Order[] = [];
  mart: readonly Total[] = [];

  /** Gives what the run is to return. */
  apply(work: Work): unknown {
    switch (work.type) {
      case "load":
        this.orders = [...this.orders, ...work.orders];
        return work.orders.length;
      case "raise":
        this.orders = this.orders.map((order) => ({ ...order, amount: order.amount + work.by }));
        return this.orders.length;
      case "summarise":
        this.mart = [...new Set(REGIONS)].sort().flatMap((region) => {
          const own = this.orders.filter(({ shop, amount }) => REGIONS[shop] === region && amount >= work.atLeast);
          const amount = own.reduce((sum, order) => sum + order.amount, 0);
          return own.length > 0 ? [{ region, orders: own.length, amount }] : [];
        });
        return this.mart.length;
      case "read":
        return this.orders.toSorted((a, b) => a.id - b.id);
    }
  }
}
