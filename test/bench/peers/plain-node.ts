// The workloads by hand, on one thread and in memory. Arguments: workload, input, output, size.
// Its answers are the ones that every engine must give.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";

const [workload = "", input, output, size] = process.argv.slice(2);

function eachLine(folder: string, visit: (line: string) => void): void {
  for (const file of readdirSync(`${input}/${folder}`)) {
    for (const line of readFileSync(`${input}/${folder}/${file}`, "utf8").split("\n")) if (line) visit(line);
  }
}

function add<K>(totals: Map<K, number>, key: K, amount: number): void {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}

function byKey(a: [string, unknown], b: [string, unknown]): number {
  return a[0] < b[0] ? -1 : 1;
}

function wordCount(): unknown {
  const counts = new Map<string, number>();
  eachLine("text", (line) => {
    for (const word of line.split(" ")) add(counts, word, 1);
  });
  return [counts.size, [...counts].sort((a, b) => b[1] - a[1] || byKey(a, b)).slice(0, 100)];
}

function sort(): null {
  const keyed: [string, string][] = [];
  eachLine("lines", (line) => keyed.push([line.slice(0, 10), line]));
  const sorted = keyed.sort(byKey).map(([, line]) => line);
  mkdirSync(`${output}`);
  writeFileSync(`${output}/part-00000`, `${sorted.join("\n")}\n`);
  return null;
}

function join(): unknown {
  const countries = new Map<number, string>();
  eachLine("customers", (line) => {
    const [customer, , country = ""] = line.split(",");
    countries.set(Number(customer), country);
  });
  const totals = new Map<string, number>();
  eachLine("orders", (line) => {
    const [, customer, cents] = line.split(",");
    const country = countries.get(Number(customer));
    if (country) add(totals, country, Number(cents));
  });
  return [...totals].sort(byKey);
}

function pageRank(): unknown {
  const links = new Map<number, number[]>();
  eachLine("edges", (line) => {
    const [from = 0, to = 0] = line.split(" ").map(Number);
    const targets = links.get(from);
    if (targets) targets.push(to);
    else links.set(from, [to]);
  });
  let ranks = new Map([...links.keys()].map((page) => [page, 1]));
  for (let iteration = 0; iteration < 10; iteration++) {
    const sums = new Map<number, number>();
    for (const [page, rank] of ranks) {
      const targets = links.get(page) ?? [];
      for (const to of targets) add(sums, to, rank / targets.length);
    }
    for (const [page, sum] of sums) sums.set(page, 0.15 + 0.85 * sum);
    ranks = sums;
  }
  return [...ranks].sort((a, b) => b[1] - a[1]).slice(0, 10);
}

const WORKLOADS: Record<string, () => unknown> = {
  "word-count": wordCount,
  sort,
  join,
  pagerank: pageRank,
  // These two measure a scheduler, so a script is not timed on them.
  "empty-tasks": () => Number(size),
  "small-jobs": () => (Number(size) * (Number(size) + 1)) / 2,
};

console.log(JSON.stringify(WORKLOADS[workload]?.()));
