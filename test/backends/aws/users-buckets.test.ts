import { createHash } from "node:crypto";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { S3Blobs, s3Client } from "../../../lib/backends/aws/s3-blobs.ts";
import { Files } from "../../../lib/backends/files.ts";
import { textSink, textSource } from "../../../lib/data/tables/index.ts";
import { Meter } from "../../../lib/state/meter.ts";
import { Workspace } from "../../data/formats/workspace.ts";
import { memoryPlatform } from "../../state/memory-platform.ts";
import { bytes, text } from "../contracts.ts";
import { type Reply, type Seen, s3Error, stubService, xml } from "./stub-service.ts";

const MIB = 2 ** 20;
const denied = s3Error("AccessDenied", 403);
const inParts = xml("<Result><UploadId>u</UploadId><ETag>e</ETag></Result>");

async function open(...replies: Reply[]) {
  const { connection, seen } = await stubService(...replies);
  const files = new Files(async () => new S3Blobs(s3Client(connection)));
  return { files, seen, space: new Workspace({}, files) };
}

function listing(objects: [key: string, content: string][], more = false) {
  const contents = objects.map(
    ([key, { length }]) => `<Contents><Key>${key}</Key><Size>${length}</Size><ETag>e</ETag></Contents>`,
  );
  return xml(`<ListBucketResult><IsTruncated>${more}</IsTruncated>${contents.join("")}</ListBucketResult>`);
}

describe("A bucket in another region", () => {
  const REGIONS: Record<string, string> = { near: "eu-west-1", far: "ap-south-1", farther: "sa-east-1" };
  const signedFor = ({ headers }: Seen) => /\/\d{8}\/([^/]+)\//.exec(String(headers.authorization))?.[1];
  const redirects =
    (status: number): Reply =>
    (response, request) => {
      const home = REGIONS[String(request.url.split("/")[1])];
      if (signedFor(request) === home) response.end("whole");
      else response.writeHead(status, { "x-amz-bucket-region": home }).end();
    };

  test.each([301, 307, 400])("is asked for in the wrong one only once (status %i)", async (status) => {
    const { files, seen } = await open(redirects(status));
    await files.head("s3://far/a");
    await files.put("s3://far/a", bytes(""));
    await files.get("s3://near/a");
    await files.get("s3://far/a");
    expect(seen.map(signedFor)).toEqual(["eu-west-1", "ap-south-1", "ap-south-1", "eu-west-1", "ap-south-1"]);
  });

  test("does not disturb the requests to other buckets that are under way", async () => {
    const { files, seen } = await open(redirects(301));
    const read = async (bucket: string) => {
      for (let times = 0; times < 4; times++) expect(text(await files.get(`s3://${bucket}/a`))).toBe("whole");
    };
    await Promise.all(["far", "near", "farther", "near", "far", "near"].map(read));
    expect(seen.filter(({ url }) => url.startsWith("/near/")).map(signedFor)).toEqual(Array(12).fill("eu-west-1"));
  });

  test("is not chased for ever", async () => {
    let regions = 0;
    const { files, seen } = await open((response) =>
      response.writeHead(301, { "x-amz-bucket-region": `us-west-${++regions}` }).end(),
    );
    await expect(files.get("s3://far/a")).rejects.toThrow("301 Moved Permanently");
    expect(seen).toHaveLength(2);
  });
});

describe.each([
  ["the whole bucket", ""],
  ["only that folder", "logs/"],
])("With the right to read logs/*, and to list %s,", (_, listable) => {
  /** S3 says "denied" of a missing key too, unless the whole bucket may be listed. */
  const bucket =
    (objects: Record<string, string>): Reply =>
    (response, request) => {
      const url = new URL(request.url, "http://127.0.0.1");
      const [prefix, key] = [url.searchParams.get("prefix"), decodeURIComponent(url.pathname.slice("/data/".length))];
      if (prefix !== null) {
        const found = Object.entries(objects).filter(([name]) => name.startsWith(prefix));
        return (prefix.startsWith(listable) ? listing(found) : denied)(response, request);
      }
      const content = objects[key];
      if (!key.startsWith("logs/") || (content === undefined && listable)) return denied(response, request);
      if (content === undefined) return s3Error("NoSuchKey", 404)(response, request);
      response.writeHead(200, { etag: "e", "content-length": content.length }).end(content);
    };
  const OBJECTS = { logs: "", "logs-old": "x", "logs/2026/a.txt": "a", "logs/b.txt": "b", secret: "s" };

  test.each([
    ["logs", ["a", "b"]],
    ["logs/2026", ["a"]],
    ["logs/*.txt", ["b"]],
  ])("%s is read", async (path, lines) => {
    const { space } = await open(bucket(OBJECTS));
    expect(await space.read(textSource(`s3://data/${path}`))).toEqual(lines);
  });

  test("an empty folder and a missing file are missing", async () => {
    const { files, space } = await open(bucket({}));
    expect(await space.read(textSource("s3://data/logs", { allowEmpty: true }))).toEqual([]);
    expect([await files.head("s3://data/logs/a"), await files.get("s3://data/logs/a")]).toEqual([undefined, undefined]);
  });

  test("a file outside it is denied, and never taken for no input", async () => {
    const { files, space } = await open(bucket(OBJECTS));
    await expect(space.read(textSource("s3://data/secret", { allowEmpty: true }))).rejects.toThrow("Access denied");
    for (const key of ["secret", "logs"]) await expect(files.get(`s3://data/${key}`)).rejects.toThrow("Access denied");
  });
});

test("An object, and each part of one, goes with the checksum that Object Lock asks for", async () => {
  const { files, seen } = await open(inParts);
  await files.put("s3://data/small", bytes("small"));
  await files.put("s3://data/large", Buffer.alloc(9 * MIB, "large"));
  const puts = seen.filter(({ method }) => method === "PUT");
  expect(puts).toHaveLength(3);
  for (const { headers, body } of puts) {
    expect(headers["content-md5"]).toBe(createHash("md5").update(body).digest("base64"));
  }
});

test("A directory bucket's folder is refused by name, for reading and for saving, before anything is written", async () => {
  const { space, seen } = await open(s3Error("NoSuchKey", 404));
  const folder = "s3://fast--euw1-az1--x-s3/";
  await expect(space.read(textSource(folder))).rejects.toThrow("directory bucket");
  await expect(space.save(textSink(folder), [["a"]])).rejects.toThrow("directory bucket");
  expect(seen).toEqual([]);
});

test("A directory bucket's file is read by its name", async () => {
  vi.stubEnv("AWS_S3_DISABLE_EXPRESS_SESSION_AUTH", "true");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { space } = await open((response) => response.writeHead(200, { etag: "e", "content-length": 1 }).end("a"));
  expect(await space.read(textSource("s3://fast--euw1-az1--x-s3/in/a.txt"))).toEqual(["a"]);
});

describe("A Requester Pays bucket", () => {
  const bucket: Reply = (response, request) => {
    if (request.headers["x-amz-request-payer"] !== "requester") denied(response, request);
    else if (request.method === "HEAD") response.writeHead(200, { "content-length": 260 * MIB }).end();
    else inParts(response, request);
  };

  test("is denied, with the way to agree to pay", async () => {
    const { files } = await open(bucket);
    await expect(files.head("s3://papers/a")).rejects.toThrow(/Requester Pays.*FLINTWORK_REQUESTER_PAYS=papers/);
  });

  test("is paid for in every request once it is named, and no other is", async () => {
    vi.stubEnv("FLINTWORK_REQUESTER_PAYS", "maps, papers");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { files, seen } = await open(bucket);
    await files.get("s3://papers/a");
    await files.list("s3://papers/");
    await files.put("s3://papers/a", new Uint8Array(9 * MIB));
    await files.move("s3://papers/a", "s3://papers/b");
    expect(seen.filter(({ headers }) => !headers["x-amz-request-payer"])).toEqual([]);
    await expect(files.get("s3://paper/a")).rejects.toThrow("Access denied");
  });
});

describe("The meter counts each request that S3 bills", () => {
  const sized =
    (size: number): Reply =>
    (response) =>
      response.writeHead(200, { "content-length": size }).end();
  const deleted = xml("<DeleteResult/>");
  const pages = [listing([["t/a", ""]], true), deleted, listing([["t/b", ""]]), deleted];
  const failedPart = [inParts, s3Error("InvalidRequest", 400)];
  const put = (size: number) => (files: Files) => files.put("s3://data/a", new Uint8Array(size));
  const move = (files: Files) => files.move("s3://data/a", "s3://data/b");
  const upload = (files: Files, space: Workspace) => {
    space.write("file", new Uint8Array(17 * MIB));
    return files.upload("s3://data/a", space.path("file"));
  };

  test.each([
    ["a small put", [inParts], put(1), [0, 1]],
    ["a put in parts", [inParts], put(9 * MIB), [0, 4]],
    ["a put in parts that fails", failedPart, (files) => expect(put(9 * MIB)(files)).rejects.toThrow(), [0, 3]],
    ["an upload in parts", [inParts], upload, [0, 5]],
    ["a small move", [sized(1), inParts], move, [1, 1]],
    ["a move in parts", [sized(260 * MIB), inParts], move, [1, 35]],
    ["deleting a folder of two pages", pages, (files) => files.deleteFolder("s3://data/t/"), [0, 2]],
  ])("for %s", async (_, replies, act, expected) => {
    const { files, seen, space } = await open(...replies);
    const meter = new Meter({ ...memoryPlatform().platform, files });
    await act(meter.platform.files, space);
    const { blobReads, blobWrites } = meter.take();
    const billed = seen.filter(({ method, url }) => method !== "DELETE" && !url.includes("?delete"));
    expect([blobReads, blobWrites]).toEqual(expected);
    expect(blobReads + blobWrites).toBe(billed.length);
  });
});
