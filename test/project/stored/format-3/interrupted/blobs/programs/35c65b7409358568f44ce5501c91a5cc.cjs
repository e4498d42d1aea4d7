var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// program.ts
var program_exports = {};
__export(program_exports, {
  default: () => program_default
});
module.exports = __toCommonJS(program_exports);
var import_flintwork = require("flintwork");
var program_default = (0, import_flintwork.defineProgram)(async (sc) => {
  const step = await sc.once("step", () => ({ big: 2n ** 70n, when: /* @__PURE__ */ new Date(0), bytes: Uint8Array.of(1, 2) }));
  const seen = sc.accumulator(0);
  const numbers = sc.range(0, 60, 1, 3).cache();
  console.log("counted", await numbers.count());
  const groups = await numbers.map((n) => {
    seen.add(1);
    return [
      { rest: n % 2, name: `\xE9${n % 2}` },
      { sum: n / 2, tags: /* @__PURE__ */ new Set([n % 3]), none: null }
    ];
  }).reduceByKey((a, b) => ({ sum: a.sum + b.sum, tags: /* @__PURE__ */ new Set([...a.tags, ...b.tags]), none: null }), 2).map(([{ name }, { sum, tags }]) => {
    if (process.env.STORED_RUN_HALT) process.kill(process.pid, "SIGKILL");
    return [name, [sum, tags.size]];
  }).collectAsMap();
  return { step, groups, seen: seen.value };
});
//# sourceMappingURL=data:application/json;base64,ewogICJ2ZXJzaW9uIjogMywKICAic291cmNlcyI6IFsicHJvZ3JhbS50cyJdLAogICJtYXBwaW5ncyI6ICI7Ozs7Ozs7Ozs7Ozs7Ozs7Ozs7QUFBQTtBQUFBO0FBQUE7QUFBQTtBQUFBO0FBRUEsdUJBQThCO0FBRTlCLElBQU8sc0JBQVEsZ0NBQWMsT0FBTyxPQUFPO0FBQ3pDLFFBQU0sT0FBTyxNQUFNLEdBQUcsS0FBSyxRQUFRLE9BQU8sRUFBRSxLQUFLLE1BQU0sS0FBSyxNQUFNLG9CQUFJLEtBQUssQ0FBQyxHQUFHLE9BQU8sV0FBVyxHQUFHLEdBQUcsQ0FBQyxFQUFFLEVBQUU7QUFDNUcsUUFBTSxPQUFPLEdBQUcsWUFBWSxDQUFDO0FBQzdCLFFBQU0sVUFBVSxHQUFHLE1BQU0sR0FBRyxJQUFJLEdBQUcsQ0FBQyxFQUFFLE1BQU07QUFDNUMsVUFBUSxJQUFJLFdBQVcsTUFBTSxRQUFRLE1BQU0sQ0FBQztBQUM1QyxRQUFNLFNBQVMsTUFBTSxRQUNsQixJQUFJLENBQUMsTUFBTTtBQUNWLFNBQUssSUFBSSxDQUFDO0FBQ1YsV0FBTztBQUFBLE1BQ0wsRUFBRSxNQUFNLElBQUksR0FBRyxNQUFNLE9BQUksSUFBSSxDQUFDLEdBQUc7QUFBQSxNQUNqQyxFQUFFLEtBQUssSUFBSSxHQUFHLE1BQU0sb0JBQUksSUFBSSxDQUFDLElBQUksQ0FBQyxDQUFDLEdBQUcsTUFBTSxLQUFLO0FBQUEsSUFDbkQ7QUFBQSxFQUNGLENBQUMsRUFDQSxZQUFZLENBQUMsR0FBRyxPQUFPLEVBQUUsS0FBSyxFQUFFLE1BQU0sRUFBRSxLQUFLLE1BQU0sb0JBQUksSUFBSSxDQUFDLEdBQUcsRUFBRSxNQUFNLEdBQUcsRUFBRSxJQUFJLENBQUMsR0FBRyxNQUFNLEtBQUssSUFBSSxDQUFDLEVBQ3BHLElBQUksQ0FBQyxDQUFDLEVBQUUsS0FBSyxHQUFHLEVBQUUsS0FBSyxLQUFLLENBQUMsTUFBTTtBQUNsQyxRQUFJLFFBQVEsSUFBSSxnQkFBaUIsU0FBUSxLQUFLLFFBQVEsS0FBSyxTQUFTO0FBQ3BFLFdBQU8sQ0FBQyxNQUFNLENBQUMsS0FBSyxLQUFLLElBQUksQ0FBQztBQUFBLEVBQ2hDLENBQUMsRUFDQSxhQUFhO0FBQ2hCLFNBQU8sRUFBRSxNQUFNLFFBQVEsTUFBTSxLQUFLLE1BQU07QUFDMUMsQ0FBQzsiLAogICJuYW1lcyI6IFtdCn0K
