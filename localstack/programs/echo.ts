import { defineProgram } from "flintwork";

export default defineProgram(async (sc, args) => {
  console.log("printed by the body");
  const greeting = await sc
    .parallelize([0], 1)
    .map(() => {
      console.log("printed by a task");
      return process.env.GREETING;
    })
    .first();
  return { args, greeting };
});
