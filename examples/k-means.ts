// Clusters the rows of a CSV file by some of its numeric columns, iterating until the centres stop moving.
//   flintwork run examples/k-means.ts --arg input=airports.csv --arg columns=longitude,latitude --arg k=5
import { defineProgram } from "flintwork";
import { z } from "zod";

type Point = number[];

const args = z.object({
  input: z.string(),
  columns: z.string().default("x,y"),
  k: z.coerce.number().int().positive().default(3),
  tolerance: z.coerce.number().positive().default(0.001),
  maxIterations: z.coerce.number().int().positive().default(50),
});

const number = z.string().trim().min(1).pipe(z.coerce.number());

export default defineProgram({ args }, async (sc, { input, columns, k, tolerance, maxIterations }) => {
  const points = sc
    .csv(input, { columns: columns.split(","), schema: z.record(z.string(), number) })
    .map((row): Point => Object.values(row))
    .cache();

  // Each starting centre is the point farthest from those already chosen.
  let centres = [await points.first()];
  while (centres.length < k) {
    const [, farthest] = await points
      .map((point): [number, Point] => [Math.min(...distances(point, centres)), point])
      .reduce((a, b) => (b[0] > a[0] ? b : a));
    centres = [...centres, farthest];
  }

  let sizes: number[] = [];
  let moved = Infinity;
  let iterations = 0;
  while (moved > tolerance && iterations < maxIterations) {
    const clusters = await points
      .map((point): [number, { sum: Point; size: number }] => [nearest(point, centres), { sum: point, size: 1 }])
      .reduceByKey((a, b) => ({ sum: a.sum.map((x, axis) => x + (b.sum[axis] ?? 0)), size: a.size + b.size }))
      .collectAsMap();
    const next = centres.map((centre, index) => {
      const cluster = clusters.get(index);
      return cluster ? cluster.sum.map((x) => x / cluster.size) : centre;
    });
    moved = Math.max(...next.map((centre, index) => distance(centre, centres[index] ?? centre)));
    sizes = centres.map((_, index) => clusters.get(index)?.size ?? 0);
    centres = next;
    iterations++;
  }

  return { iterations, converged: moved <= tolerance, centres, sizes };
});

function distance(a: Point, b: Point): number {
  return Math.hypot(...a.map((x, axis) => x - (b[axis] ?? 0)));
}

function distances(point: Point, centres: readonly Point[]): number[] {
  return centres.map((centre) => distance(point, centre));
}

function nearest(point: Point, centres: readonly Point[]): number {
  const all = distances(point, centres);
  return all.indexOf(Math.min(...all));
}
