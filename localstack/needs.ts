import type { Need } from "../test/infra/allows.ts";
import type { RecordedCall } from "./call-recorder.ts";

type Attributes = Record<string, { S: string }>;

interface DynamoRequest {
  readonly TableName: string;
  readonly Key?: Attributes;
  readonly Item?: Attributes;
  readonly ExpressionAttributeValues?: Attributes;
  readonly RequestItems?: Record<string, { DeleteRequest: { Key: Attributes } }[]>;
}

/** What AWS would authorise for a call. It throws on one that it does not know, so that none passes unchecked. */
export function needsOf(call: RecordedCall): Need[] {
  const { service, url, body, headers } = call;
  const operation = String(headers["x-amz-target"]).split(".")[1];
  const arn = (resource: string): string => `arn:aws:${service}:us-east-1:000000000000:${resource}`;
  const invoked = /\/functions\/([^/]+)\/invocations$/.exec(url.pathname)?.[1];

  if (service === "s3") return s3Needs(call);
  if (service === "dynamodb") return dynamoNeeds(`dynamodb:${operation}`, JSON.parse(body), arn);
  if (service === "sqs")
    return [{ action: `sqs:${operation}`, resource: arn(JSON.parse(body).QueueUrl.split("/").pop()) }];
  if (service === "lambda" && invoked)
    return [{ action: "lambda:InvokeFunction", resource: arn(`function:${invoked}`) }];
  if (service === "lambda" && url.pathname.includes("/account-settings")) {
    return [{ action: "lambda:GetAccountSettings", resource: "*" }];
  }
  if (service === "events" && operation === "PutEvents") {
    const { Entries }: { Entries: { EventBusName: string; Source: string }[] } = JSON.parse(body);
    return Entries.map(({ EventBusName, Source }) => ({
      action: "events:PutEvents",
      resource: EventBusName.startsWith("arn:") ? EventBusName : arn(`event-bus/${EventBusName}`),
      context: { "events:source": [Source] },
    }));
  }
  if (service === "glue") {
    const { DatabaseName, Name, TableInput } = JSON.parse(body);
    const table = DatabaseName ? [`table/${DatabaseName}/${Name ?? TableInput.Name}`] : [];
    const resources = ["catalog", `database/${DatabaseName ?? Name}`, ...table];
    return resources.map((resource) => ({ action: `glue:${operation}`, resource: arn(resource) }));
  }
  if (service === "states") return [{ action: `states:${operation}`, resource: "*" }];
  if (service === "cloudformation") {
    const form = new URLSearchParams(body);
    return [{ action: `cloudformation:${form.get("Action")}`, resource: arn(`stack/${form.get("StackName")}`) }];
  }
  throw new Error(`No rule for ${service} ${call.method} ${url.pathname}`);
}

function dynamoNeeds(action: string, request: DynamoRequest, arn: (resource: string) => string): Need[] {
  const need = (table: string, keys: ({ S: string } | undefined)[]): Need => ({
    action,
    resource: arn(`table/${table}`),
    context: { "dynamodb:LeadingKeys": keys.map((key) => String(key?.S)) },
  });
  const { TableName, Key, Item, ExpressionAttributeValues, RequestItems } = request;
  if (!RequestItems) return [need(TableName, [(Key ?? Item)?.pk ?? ExpressionAttributeValues?.[":pk"]])];
  return Object.entries(RequestItems).map(([table, writes]) =>
    need(
      table,
      writes.map((write) => write.DeleteRequest.Key.pk),
    ),
  );
}

function s3Needs({ method, url, headers, body }: RecordedCall): Need[] {
  const need = (action: string, path: string): Need => ({ action: `s3:${action}`, resource: `arn:aws:s3:::${path}` });
  const path = decodeURIComponent(url.pathname.slice(1));
  const [bucket = ""] = path.split("/");
  const source = headers["x-amz-copy-source"];

  if (url.searchParams.has("list-type")) return [need("ListBucket", bucket)];
  if (url.searchParams.has("delete")) {
    return [...body.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => need("DeleteObject", `${bucket}/${key}`));
  }
  // Without ListBucket, a missing object is a 403 where the code expects a 404.
  if (method === "GET" || method === "HEAD") return [need("GetObject", path), need("ListBucket", bucket)];
  if (method === "DELETE")
    return [need(url.searchParams.has("uploadId") ? "AbortMultipartUpload" : "DeleteObject", path)];
  return [need("PutObject", path), ...(source ? [need("GetObject", decodeURIComponent(String(source)))] : [])];
}
