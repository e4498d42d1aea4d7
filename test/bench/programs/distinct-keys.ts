import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) =>
  sc
    .textFile(`${args.input}/pairs`, { minPartitions: 8 })
    .map((line) => {
      const [key = "", value] = line.split(",");
      return [key, Number(value)];
    })
    .reduceByKey((a, b) => a + b, 1)
    // Unlike a plain sum, the sum of squares changes if a value is added to the wrong key.
    .map(([, total]) => ({ keys: 1, squares: total * total }))
    .reduce((a, b) => ({ keys: a.keys + b.keys, squares: a.squares + b.squares })),
);
