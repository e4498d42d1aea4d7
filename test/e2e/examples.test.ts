import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CLUSTER, LOCAL, project, ROOT } from "./harness.ts";

const example = (name: string) => join(ROOT, "examples", name);
const DATA = join(ROOT, "node_modules/vega-datasets/data");

function rowsOf(file: string) {
  const [, ...lines] = readFileSync(join(DATA, file), "utf8").trim().split(/\r?\n/);
  return lines.map((line) => line.split(/,(?=(?:[^"]*"[^"]*")*[^"]*$)/));
}

function total(pairs: [string, number][]) {
  const totals = new Map<string, number>();
  for (const [key, amount] of pairs) totals.set(key, (totals.get(key) ?? 0) + amount);
  return [...totals].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
}

function busiestAirports() {
  const departures = total(rowsOf("flights-airport.csv").map(([origin, , count]) => [origin, Number(count)]));
  expect(departures.reduce((sum, [, count]) => sum + count, 0)).toBe(7_009_728);
  const airports = new Map(rowsOf("airports.csv").map((row) => [row[0], row]));
  return departures
    .filter(([iata]) => airports.get(iata)?.[4] === "USA")
    .slice(0, 10)
    .map(([iata, departures]) => {
      const [, name, city, state] = airports.get(iata);
      return { iata, name, city, state, departures };
    });
}

test("the airports example ranks as a plain computation does, on local threads", async () => {
  expect(await project().json("run", example("airports.ts"), "--arg", `data=${DATA}`)).toEqual(busiestAirports());
});

test("npm start prints the same ranking from local-cluster, and then a line of stages, tasks and executors", async () => {
  const user = project();
  // Without `prestart`, which would rebuild what other tests are running.
  const args = ["start", "--silent", "--ignore-scripts", "--prefix", ROOT];
  const { status, stdout, stderr } = await user.spawn("npm", args, { FLINTWORK_HOME: user.path("home") }).ended;
  expect(status, stderr).toBe(0);
  const [, ...rows] = stdout.trim().split("\n");
  expect(rows.map((row) => row.split(/ {2,}/))).toEqual(busiestAirports().map((row) => Object.values(row).map(String)));
  expect(stderr.trim().split("\n").at(-1)).toMatch(/succeeded: \d stages, \d+ tasks, \d executors?, .*\$0\.0*[1-9]/);
});

describe.each([LOCAL, CLUSTER])("on %s", (master) => {
  test("word count agrees with a plain count over a folder of files", async () => {
    const texts = [readFileSync(join(ROOT, "LICENSE"), "utf8"), "Größe größe,\r\n\r\nGRÖßE ".repeat(9)];
    const user = project({ "in/a b.txt": texts[0], "in/more/c.txt": texts[1] });
    const words = texts.flatMap((text) => text.toLowerCase().split(/[^\p{L}\p{N}]+/u));
    const counts = total(words.filter((word) => !["", "the", "of"].includes(word)).map((word) => [word, 1]));
    const top = await user.json("run", example("word-count.ts"), "--master", master, "--arg", "input=in");
    expect(top).toEqual(counts.slice(0, 10));
  });

  test("k-means loops until it converges on the means of three clusters", async () => {
    // They lie along a line, where the first centres are the ends and the first split is wrong.
    const xs = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 19, 20, 21, 22, 40, 41, 42];
    const user = project({ "points.csv": ["x,y", ...xs.map((x) => `${x},${x < 15 ? 1 : 2}`)].join("\n") });
    const found = await user.json("run", example("k-means.ts"), "--master", master, "--arg", "input=points.csv");
    expect(found).toEqual({
      converged: true,
      iterations: 3,
      centres: [
        [5.5, 1],
        [41, 2],
        [20.5, 2],
      ],
      sizes: [12, 3, 4],
    });
  });
});
