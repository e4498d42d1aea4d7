import { edges, type Input, keyedLines, ordersAndCustomers, zipfText } from "./inputs.ts";

/** `name` is also the program's, and `size` counts words, lines, orders, edges, tasks or jobs. */
export interface Workload extends Input {
  readonly title: string;
  /** Its answer is the folder that it saves, not what it prints. */
  readonly saves?: true;
}

export const WORKLOADS: readonly Workload[] = [
  { name: "word-count", title: "Word count", size: 36_000_000, generate: zipfText },
  { name: "sort", title: "Sort", size: 2_000_000, generate: keyedLines, saves: true },
  { name: "join", title: "Join", size: 3_000_000, generate: ordersAndCustomers },
  { name: "pagerank", title: "PageRank", size: 1_000_000, generate: edges },
  { name: "empty-tasks", title: "Empty tasks", size: 2000 },
  { name: "small-jobs", title: "Small jobs", size: 100 },
];

export function scaled(workload: Workload, scale: number): Workload {
  return { ...workload, size: Math.max(1, Math.round(workload.size * scale)) };
}
