import { readdirSync, readFileSync } from "node:fs";

export const pages = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)]
  .filter((file) => file.endsWith(".md"))
  .map((file) => ({ file, text: readFileSync(file, "utf8") }));

/** A page's fenced blocks. A TypeScript sample that is a file of its own has its name in its first line. */
export function blocksOf(text: string) {
  return [...text.matchAll(/^```(\w*)\n([\s\S]*?)^```/gm)].map(([, language, code]) => ({
    language,
    code,
    name: /^\/\/ (\S+\.ts)\n/.exec(code)?.[1],
  }));
}
