import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLI, program, project } from "./harness.ts";

/** Every credential here holds it. */
const MARK = "hush7hush7hush7";

const BODY = `
  const mark = "hush7".repeat(3);
  const token = sc.lazy(async () => "lazy" + mark);
  const failed = async () => {
    const server = createServer((_, response) => response.writeHead(401, { "set-cookie": "sid=c" + mark }).end());
    await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
    const url = "http://ann:p" + mark + "@127.0.0.1:" + server.address().port + "/" + (await token()) + "?api_key=q" + mark;
    const config = { url, headers: { Authorization: "Bearer h" + mark, "X-Shop": process.env.SHOP_TOKEN }, auth: { password: mark } };
    const request = get(url, { headers: config.headers, agent: false });
    const response = await new Promise((answer) => request.on("response", answer));
    server.close();
    return Object.assign(new Error("401 from " + url), { config, request, response, status: 401 });
  };
  const plain = await sc.once("plain", () => { throw { status: 403, headers: { "x-api-key": "k" + mark } }; }).catch((e) => e.status);
  const kept = await sc.range(0, 1, 1, 1).mapAsync(async () => { throw await failed(); }, { onError: "keep" }).first();
  console.log(kept.error);
  await sc.range(0, 1, 1, 1).foreach(async () => {
    const error = await failed();
    console.error(error.config, error.response.rawHeaders, JSON.stringify(error.config));
    throw error;
  }).catch((error) => {
    console.log("statuses", plain, error.cause.status, error.cause.response.statusCode);
    throw error;
  });`;

test("no credential of a failed call reaches the run's files, its log or its status", async () => {
  const user = project({ "main.ts": program(BODY, `import { createServer, get } from "node:http";`) });
  const run = await user.spawn(process.execPath, [CLI, "run", "main.ts", "--id", "r"], { SHOP_TOKEN: `e${MARK}` })
    .ended;
  expect(run.stderr).toContain("statuses 403 401 401");
  expect(run.stderr).toContain("401 from http://ann:[redacted]@127.0.0.1");
  const files = readdirSync(user.path(".flintwork"), { recursive: true, withFileTypes: true }).filter((each) =>
    each.isFile(),
  );
  const texts = [
    run.stderr,
    (await user.flintwork("status", "r", "--json")).stdout,
    (await user.flintwork("logs", "r")).stdout,
    ...files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")),
  ];
  // Fields are in base64, inside records that may be too.
  const decoded = (text: string) =>
    (text.match(/[\w+/]{40,}/g) ?? []).flatMap((run) =>
      [0, 1, 2, 3].map((skip) => Buffer.from(run.slice(skip), "base64").toString("latin1")),
    );
  const all = [...texts, ...texts.flatMap(decoded), ...texts.flatMap(decoded).flatMap(decoded)];
  expect(all.some((text) => text.includes("statusCode"))).toBe(true);
  expect(all.flatMap((text) => text.match(/.{0,60}hush7hush7hush7/g) ?? [])).toEqual([]);
});

test("a run's arguments are shown without their credentials, and the program gets them whole", async () => {
  const user = project({ "main.ts": program("return args.db.length;") });
  const db = `postgres://ann:${MARK}@db/shop`;
  expect(await user.json("run", "main.ts", "--id", "r", "--arg", `db=${db}`)).toBe(db.length);
  expect((await user.json("status", "r")).args).toEqual({ db: "postgres://ann:[redacted]@db/shop" });
});
