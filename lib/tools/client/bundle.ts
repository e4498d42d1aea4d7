import { createHash } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";
import type { BuildFailure, BuildOptions, BuildResult, Metafile } from "esbuild";
import { UsageError } from "../../core/errors.ts";
import { type Shipment, withShipment } from "../../core/shipment.ts";
import { hashFile } from "../../data/archive.ts";
import { filesUnder, pathFrom } from "../shipping/installed-package.ts";
import {
  deferInterop,
  PLACEHOLDERS,
  pathsOpened,
  placeModules,
  sectionsOf,
  usesItsPlace,
} from "../shipping/module-places.ts";
import { type Needs, ShippedPackages } from "../shipping/shipped-packages.ts";

/** What a program needs beside its code. */
export interface ShippingOptions {
  /**
   * Files and folders that the program opens with `new URL("./x", import.meta.url)`, from the working directory.
   * @default none
   */
  readonly assets?: readonly string[];
  /**
   * Packages to ship as they are installed, instead of bundling them. Native and WASM packages need not be named.
   * @default none
   */
  readonly nodeModules?: readonly string[];
}

/** A program as it runs on this machine. `packProgram` makes it ready for a stack. */
export interface Bundle {
  /** CommonJS that requires `flintwork`, with an inline source map. Its paths are all from the working directory. */
  readonly code: string;
  /** The SHA-256 of `code`, in hex. It does not depend on the checkout's place. */
  readonly hash: string;
  /** Absent if the code is all that the program needs. */
  readonly needs?: Needs;
  /** A warning for each file that it opens here, and would miss on a stack. */
  readonly unlisted: readonly string[];
  /** The files that went into it, from the working directory. */
  readonly inputs: Metafile["inputs"];
}

type Built = BuildResult<{ write: false; metafile: true }>;

// To import it, Node would first scan its whole source for the names that it exports.
const { build, buildSync }: typeof import("esbuild") = createRequire(import.meta.url)("esbuild");

const PROGRAM_FILE = /\.[cm]?[jt]sx?$/i;

/** Whether `program` is written as a source file, and not as a deployed program's name. */
export function isProgramFile(program: string): boolean {
  return PROGRAM_FILE.test(program);
}

/** Bundles a program with all that it imports. Paths in its source map and its errors are relative to `cwd`. */
export async function bundleProgram(entry: string, cwd = process.cwd(), shipping?: ShippingOptions): Promise<Bundle> {
  const bundler = new Bundler(entry, cwd, shipping);
  for (;;) {
    const bundle = await build(bundler.options).then(bundler.finish, bundler.recover);
    if (bundle) return bundle;
  }
}

export function bundleProgramSync(entry: string, cwd = process.cwd(), shipping?: ShippingOptions): Bundle {
  const bundler = new Bundler(entry, cwd, shipping);
  for (;;) {
    try {
      const bundle = bundler.finish(buildSync(bundler.options));
      if (bundle) return bundle;
    } catch (error) {
      bundler.recover(error);
    }
  }
}

/** Tries again each time that it finds more packages to leave out. A plugin would need one try, but cannot be sync. */
class Bundler {
  private readonly cwd: string;
  private readonly file: string;
  private readonly shipped: ShippedPackages;
  private readonly assets: readonly string[];

  constructor(entry: string, cwd: string, { assets = [], nodeModules = [] }: ShippingOptions = {}) {
    this.cwd = realpathSync(cwd);
    this.file = programFile(entry, this.cwd);
    this.shipped = new ShippedPackages(this.file, this.cwd, nodeModules);
    this.assets = [...new Set(assets.flatMap((asset) => assetFiles(asset, this.cwd)))].sort();
  }

  get options(): BuildOptions & { write: false; metafile: true } {
    return optionsFor(this.file, this.cwd, this.shipped.external);
  }

  readonly recover = (error: unknown): undefined => {
    if (!this.shipped.learnFromErrors((error as Partial<BuildFailure>).errors ?? [])) refuse(error);
  };

  readonly finish = ({ outputFiles, metafile }: Built): Bundle | undefined => {
    const { cwd, assets } = this;
    const { inputs } = metafile;
    const sections = sectionsOf(outputFiles[0]?.text ?? "", metafile);
    if (this.shipped.learnFromBundle(metafile, sections)) return undefined;
    const { packages, imports } = this.shipped.settle(metafile);
    const entry = pathFrom(cwd, this.file);
    const code = placeModules(sections, entry, cwd, assets.length > 0);
    const unlisted = pathsOpened(code, cwd)
      .filter((path) => !assets.some((asset) => `${asset}/`.startsWith(path && `${path}/`)))
      .map(
        (path) =>
          `${entry} opens ${path || "."}, which will be missing on a stack. List it in assets, or with --asset.`,
      );
    if (packages.length === 0 && assets.length === 0) return { ...hashed(code), unlisted, inputs };

    const modules = [entry, ...sections.filter(usesItsPlace).flatMap(({ file }) => file ?? [])];
    const shipment: Shipment = {
      type: "in-place",
      imports,
      packages: Object.fromEntries(
        packages.map(({ name, from, manifest }) => [
          name,
          { from: pathFrom(cwd, from), version: manifest.version ?? "" },
        ]),
      ),
      assets: Object.fromEntries(assets.map((path) => [path, hashFile(resolve(cwd, path))])),
    };
    const linked = deferInterop(code, packages);
    const needs = { cwd, packages, imports, assets, modules };
    return { ...hashed(withShipment(linked, shipment)), unlisted, inputs, needs };
  };
}

function programFile(entry: string, cwd: string): string {
  const file = resolve(cwd, entry);
  if (!isFile(file)) {
    const extension = [".ts", ".js"].find((each) => isFile(file + each));
    const hint = extension ? ` Did you mean ${entry}${extension}?` : "";
    throw new UsageError(`There is no program file ${entry}.${hint}`);
  }
  if (!isProgramFile(file)) throw new UsageError(`A program is a .ts or .js file, and ${entry} is not`);
  return realpathSync(file);
}

function assetFiles(asset: string, cwd: string): string[] {
  const path = resolve(cwd, asset);
  if (!existsSync(path)) throw new UsageError(`There is no asset ${asset}. Name a file or a folder, from ${cwd}.`);
  // The program knows its own place with links followed, so the asset's folder must be known the same way.
  const placed = join(realpathSync(dirname(path)), basename(path));
  return (isFile(placed) ? [placed] : filesUnder(placed)).map((file) => pathFrom(cwd, file));
}

function optionsFor(file: string, cwd: string, shipped: string[]): BuildOptions & { write: false; metafile: true } {
  return {
    entryPoints: [file],
    absWorkingDir: cwd,
    // Never written. It is what the source map's paths start from.
    outfile: "flintwork-program.bundle",
    write: false,
    bundle: true,
    format: "cjs",
    platform: "node",
    target: "node20",
    // A bundle is not loaded as a module, so it has `require` but no `import()`.
    supported: { "dynamic-import": false },
    external: ["flintwork", ...shipped],
    metafile: true,
    sourcemap: "inline",
    sourcesContent: false,
    define: PLACEHOLDERS,
    logLevel: "silent",
  };
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}

function hashed(code: string): Pick<Bundle, "code" | "hash"> {
  return { code, hash: createHash("sha256").update(code).digest("hex") };
}

/** Reports the first of esbuild's errors: the rest tend to follow from it. */
function refuse(error: unknown): never {
  const [first] = (error as Partial<BuildFailure>).errors ?? [];
  if (!first) throw error;
  const where = first.location ? `${first.location.file}:${first.location.line}:${first.location.column + 1}: ` : "";
  throw new UsageError(where + withAdvice(first.text));
}

function withAdvice(text: string): string {
  if (text.startsWith("Top-level await")) {
    return "A program cannot await at the top level. Move this into defineProgram's function, inside sc.once if it does I/O.";
  }
  if (text.startsWith("No loader is configured")) {
    return `${text}. List the file in assets, and open it with new URL("./FILE", import.meta.url).`;
  }
  const isPackage = /^Could not resolve "[\w@]/.test(text);
  return isPackage ? `${text}. Install it in the program's folder, or in one above it.` : text;
}
