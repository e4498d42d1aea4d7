import { resolve, sep } from "node:path";
import { inspect } from "node:util";
import { FlintworkError } from "../core/errors.ts";
import type { BlobInfo } from "../core/ports.ts";

export function isS3(key: string): boolean {
  return key.startsWith("s3://");
}

export function checkPath(path: unknown): void {
  if (typeof path !== "string" || path === "") {
    throw new FlintworkError(`A path must be text, not ${inspect(path)}. Is an --arg missing?`);
  }
}

/** The key in `files` of a path as a user writes it, with no slash at the end. */
export function resolvePath(path: string, cwd: string | undefined): string {
  const [, scheme = "file", rest = path] = /^([a-z][a-z\d+]+):\/\/(.*)$/is.exec(path) ?? [];
  if (/^s3[an]?$/i.test(scheme) && /^[^/]/.test(rest)) return `s3://${rest.replace(/\/+$/, "")}`;
  if (scheme !== "file") throw new FlintworkError(`${path} is neither a local path nor s3://bucket/key`);
  if (cwd === undefined) {
    throw new FlintworkError(`${path} is a local path, which this run cannot reach. Use s3://bucket/key.`);
  }
  return resolve(cwd, rest).replaceAll(sep, "/");
}

export function asFolder(key: string): string {
  return key.endsWith("/") ? key : `${key}/`;
}

/** All of a key up to its last slash. */
export function folderOf(key: string): string {
  return key.slice(0, key.lastIndexOf("/") + 1);
}

/** Hadoop's rule for markers, checksums and work in progress. A partition's folder may start with `_`. */
export function isHidden(name: string): boolean {
  return name.startsWith(".") || (name.startsWith("_") && !name.includes("=")) || name.endsWith("_$folder$");
}

/** The folder of the table that a folder is, or is a partition of. */
export function tableOf(folder: string): string {
  return folder.replace(/(?<=[^/]\/|^\/)([^/=]+=[^/]*\/)+$/, "");
}

export interface InputFile extends BlobInfo {
  /** The length of the part of `key` that the user named. Folders below it may hold partition values. */
  readonly rootLength: number;
}
