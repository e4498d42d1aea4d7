import { expect, test } from "vitest";
import { dependencies, devDependencies } from "../../package.json";
import { packages } from "../../package-lock.json";

const isSdk = ([name]: [string, unknown]) => /@(aws-sdk|smithy)\//.test(name);

// The SDK drops a version of Node in a minor release, which a caret would let in.
test("the AWS SDK is held to releases that run on Node 20", () => {
  const ranges = Object.entries({ ...dependencies, ...devDependencies }).filter(isSdk);
  const locked = Object.entries(packages).filter(isSdk);
  expect(Math.min(ranges.length, locked.length)).toBeGreaterThan(5);
  expect(ranges.filter(([, range]) => !range.endsWith(" <3.1198.0"))).toEqual([]);
  expect(locked.filter(([, { engines }]) => !/^>=(18|20)\./.test(engines.node))).toEqual([]);
});

// From 6.8 it needs a package that asks for Node 22. An override would not reach a user's install, but a dependency does.
test("the emulator's light-my-request is held to a release that runs on Node 20", () => {
  expect(dependencies["light-my-request"]).toBe("~6.6.0");
  expect(Object.keys(packages).filter((path) => path.endsWith("/light-my-request"))).toHaveLength(1);
});

test("the lock file names no registry", () => {
  expect(Object.entries(packages).filter(([, locked]) => "resolved" in locked)).toEqual([]);
});
