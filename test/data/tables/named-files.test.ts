import { expect, test } from "vitest";
import { namedFilesSink } from "../../../lib/data/tables/folder/sinks/named-files-sink.ts";
import { Workspace } from "../formats/workspace.ts";

test("each record becomes a file, and a losing attempt leaves none", async () => {
  const space = new Workspace();
  const partitions = [[["a b.txt", "é"]], [["small/b.bin", Buffer.from("xyz").subarray(1)]], [["none", ""]], []];
  await space.save(namedFilesSink("out"), partitions, [[["lost", "x"]]]);
  expect(space.tree("out")).toEqual({ _SUCCESS: "", "a b.txt": "é", "small/b.bin": "yz", none: "" });
});

test.each([
  ...["../x", "/x", "a//b", "a/", "", "a/./b", "s3://b/k"].map((name) => [[name], "inside the destination"]),
  [["a\\b"], "backslash"],
  [["_SUCCESS"], "Readers skip such files as hidden"],
  [["x".repeat(256)], "too long"],
  [["a", "b", "a"], 'two records have the name "a"'],
  [["a/b/c", "a/b"], "also a folder"],
  [[7], "pairs of a name"],
])("the names %j are refused, and nothing is written", async (names, message) => {
  const space = new Workspace();
  const partitions = names.map((name) => [[name, "x"]]);
  await expect(space.save(namedFilesSink("out"), partitions)).rejects.toThrow(message);
  expect(space.tree()).toEqual({});
});
