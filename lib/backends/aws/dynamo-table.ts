import {
  BatchWriteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  type WriteRequest,
} from "@aws-sdk/client-dynamodb";
import type { Signal } from "../../core/alarm.ts";
import { inParallel } from "../../core/in-parallel.ts";
import type { Item, ItemKey, Query, Table } from "../../core/ports.ts";
import { systemClock } from "../../core/system-clock.ts";
import { chunk, untilDone } from "./batches.ts";
import { type Connection, clientOptions } from "./client-options.ts";
import { type Attributes, fromAttributes, keyAttributes, toAttributes } from "./dynamo-attributes.ts";
import { nameOf } from "./explain-error.ts";
import { RetryStrategy } from "./retry-strategy.ts";

const WRITES_PER_BATCH = 25;

export class DynamoTable implements Table {
  private readonly client: DynamoDBClient;
  private readonly retryStrategy: RetryStrategy;

  constructor(
    private readonly name: string,
    connection: Connection = {},
    repeatsThrottled = true,
  ) {
    this.retryStrategy = new RetryStrategy({ repeatsThrottled });
    this.client = new DynamoDBClient({ ...clientOptions(connection), retryStrategy: this.retryStrategy });
  }

  async get(key: ItemKey): Promise<Item | undefined> {
    const { Item } = await this.client.send(
      new GetItemCommand({ TableName: this.name, Key: keyAttributes(key), ConsistentRead: true }),
    );
    return Item && fromAttributes(Item);
  }

  async query(pk: string, { from, limit }: Query = {}): Promise<Item[]> {
    const items: Item[] = [];
    let after: Attributes | undefined;
    while (items.length < (limit ?? Infinity)) {
      const page = await this.client.send(
        new QueryCommand({
          TableName: this.name,
          KeyConditionExpression: from ? "pk = :pk AND sk >= :from" : "pk = :pk",
          ExpressionAttributeValues: { ":pk": { S: pk }, ...(from && { ":from": { S: from } }) },
          ExclusiveStartKey: after,
          Limit: Number.isFinite(limit) ? Number(limit) - items.length : undefined,
          ConsistentRead: true,
        }),
      );
      for (const item of page.Items ?? []) items.push(fromAttributes(item));
      after = page.LastEvaluatedKey;
      if (!after) break;
    }
    return items;
  }

  async put(item: Item): Promise<void> {
    await this.client.send(new PutItemCommand({ TableName: this.name, Item: toAttributes(item) }));
  }

  async putIfNewer(item: Item & { readonly version: number; readonly writer: string }): Promise<boolean> {
    try {
      await this.client.send(
        new PutItemCommand({
          TableName: this.name,
          Item: toAttributes(item),
          ConditionExpression: "attribute_not_exists(#v) OR #v < :v OR (#v = :v AND #w = :w)",
          ExpressionAttributeNames: { "#v": "version", "#w": "writer" },
          ExpressionAttributeValues: { ":v": { N: String(item.version) }, ":w": { S: item.writer } },
        }),
      );
      return true;
    } catch (error) {
      if (nameOf(error) === "ConditionalCheckFailedException") return false;
      throw error;
    }
  }

  async delete(keys: readonly ItemKey[]): Promise<void> {
    // A batch that names a key twice is refused.
    const distinct = new Map(keys.map((key) => [JSON.stringify([key.pk, key.sk]), key]));
    const requests = [...distinct.values()].map((key) => ({ DeleteRequest: { Key: keyAttributes(key) } }));
    await inParallel(chunk(requests, WRITES_PER_BATCH), (batch) => this.writeAll(batch), 4);
  }

  changed(_pk: string, ms: number, signal?: Signal): Promise<void> {
    return systemClock.sleep(ms, signal);
  }

  throttles(): number {
    return this.retryStrategy.throttles;
  }

  private writeAll(batch: WriteRequest[]): Promise<void> {
    let left = batch;
    return untilDone(async () => {
      const reply = await this.client.send(new BatchWriteItemCommand({ RequestItems: { [this.name]: left } }));
      left = reply.UnprocessedItems?.[this.name] ?? [];
      if (left.length > 0) this.retryStrategy.throttles++;
      return left.length > 0 ? new Error(`DynamoDB left ${left.length} deletes unprocessed`) : undefined;
    });
  }
}
