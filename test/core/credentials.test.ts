import { expect, test, vi } from "vitest";
import { rememberCredentials, rememberEnvironment, shownArgs, withoutCredentials } from "../../lib/core/credentials.ts";

const S = "s3cr3tValue9";

test.each([
  `Authorization: Bearer ${S}`,
  `GET / HTTP/1.1\r\nauthorization: AWS4-HMAC-SHA256 Credential=x, Signature=${S}\r\nHost: a`,
  `cookie: theme=dark; sid=${S}`,
  `{ 'set-cookie': [ 'sid=${S}; Path=/' ] }`,
  `{ headers: { 'X-Api-Key': '${S}' } }`,
  `Map(1) { 'authorization' => 'Token ${S}' }`,
  `[ 'Host', 'a', 'X-Auth-Token',\n  '${S}' ]`,
  JSON.stringify({ password: `a "b" ${S}` }),
  JSON.stringify(JSON.stringify({ client_secret: S })),
  `{ token: '${S}', secretAccessKey: '${S}' }`,
  `connect to postgres://ann:${S}@db:5432/shop`,
  `redis://:p@${S}@cache`,
  `https://${S}${S}@example.com/repo`,
  `https://example.com/a?page=2&key=${S}&q=1`,
  `https://example.com/a?X-Amz-Signature=${S}&X-Amz-Security-Token=${S}`,
  `(https://example.com/a?code=ab/${S}==)`,
  `Server=db;Uid=ann;Pwd=${S};`,
  `grant_type=password&password=${S}`,
  `Command failed: mysqldump --password ${S} shop`,
  `Command failed: curl -s -u ann:${S} https://example.com`,
  `{ 'X-Shop-Key': '${S}', auth: 'ann:${S}', params: { q: 1, key: '${S}' } }`,
  `password: \x1b[32m'${S}'\x1b[39m`,
  JSON.stringify({ params: { key: S } }),
  `rejected Bearer ${S}`,
  `Invalid password: ${S}`,
  `POST https://hooks.slack.com/services/T000/B000/${S}`,
  `-----BEGIN RSA PRIVATE KEY-----\n${S}\n-----END RSA PRIVATE KEY-----`,
])("%j loses its credential, and is then left alone", (text) => {
  const shown = withoutCredentials(text);
  expect(shown).not.toContain(S);
  expect(withoutCredentials(shown)).toBe(shown);
});

test.each([
  "Unexpected token: }",
  "Unexpected token: foo123",
  "{ token: 'word', tokens: 512, key: 'orders/2026-01-31.csv', author: 'ann' }",
  "Invalid password: too short",
  "{ password: undefined }",
  "s3://shop/orders/day=2026-01-31/part-0.parquet",
  "https://example.com:8443/users/ann@example.com?page=2",
  "https://example.com/rates?code=USD&key=2026/rates.csv",
  "Basic authentication failed, and the Bearer token expired",
  "The columns are [ 'password', 'email' ]",
  "pass 3: compass=north-by-northwest",
])("%j stays as it is", (text) => {
  expect(withoutCredentials(text)).toBe(text);
});

test("a secret of the environment, or of sc.lazy, is known wherever it turns up", () => {
  vi.stubEnv("CRM_TOKEN", "from-the-env-77");
  rememberEnvironment();
  vi.unstubAllEnvs();
  for (const value of ["fromLazy1234", { host: "db1.example", password: "correcthorse" }, "eu-west-1"])
    rememberCredentials(value);
  expect(withoutCredentials("/from-the-env-77/fromLazy1234/correcthorse db1.example eu-west-1")).toBe(
    "/[redacted]/[redacted]/[redacted] db1.example eu-west-1",
  );
});

test("arguments are shown without theirs", () => {
  expect(shownArgs({ day: "2026-01-31", apiKey: "abc", db: "mysql://ann:pw@db/shop", token: "word" })).toEqual({
    day: "2026-01-31",
    apiKey: "[redacted]",
    db: "mysql://ann:[redacted]@db/shop",
    token: "word",
  });
});
