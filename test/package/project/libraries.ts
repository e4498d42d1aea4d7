import { FlintworkClient } from "flintwork/client";
import { runProgram } from "flintwork/testing";
import count from "./count.js";

const inThread: [string, number][] = await runProgram(count, { args: { input: "words.txt" } });
const byClient = await new FlintworkClient({ master: "local[1]" }).run("count.ts");
console.log(JSON.stringify([inThread, byClient]));
