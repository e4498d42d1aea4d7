import picomatch from "picomatch";
import type { InputPattern } from "../../../../core/holdings.ts";
import { asFolder, isHidden, resolvePath } from "../../../paths.ts";

export function patternOf(path: string, cwd: string | undefined): InputPattern {
  const key = resolvePath(path, cwd);
  const { isGlob, base, glob, prefix } = picomatch.scan(path, { nonegate: true });
  if (!isGlob) return { key };
  return { key, glob: { folder: asFolder(resolvePath(prefix + base, cwd)), pattern: glob.replace(/\/+$/, "") } };
}

/** Tests a name inside a folder. A glob that matches a folder matches all that is in it. */
export function globMatcher(glob: string | undefined): (name: string) => boolean {
  return glob === undefined ? () => true : picomatch([glob, `${glob}/**`], { dot: true, nonegate: true });
}

/** Whether a reader of these paths would be given a file with that key. */
export function matcherOf(patterns: readonly InputPattern[]): (key: string) => boolean {
  const keys = new Set(patterns.map(({ key }) => key));
  const places = patterns.flatMap(({ key, glob }) => [
    { folder: asFolder(key), matches: globMatcher(undefined) },
    ...(glob ? [{ folder: glob.folder, matches: globMatcher(glob.pattern) }] : []),
  ]);
  return (key) =>
    keys.has(key) ||
    places.some(({ folder, matches }) => {
      if (!key.startsWith(folder)) return false;
      const name = key.slice(folder.length);
      return !name.split("/").some(isHidden) && matches(name);
    });
}

/** The folder that all of a path's files lie in. */
export function rootOf({ key, glob }: InputPattern): string {
  return glob?.folder ?? asFolder(key);
}
