import { basename } from "node:path";
import { UsageError } from "../../core/errors.ts";
import type { Architecture } from "../../core/shipment.ts";
import { inspectBinary } from "./binaries.ts";
import { fetchPackage, type UserProject } from "./fetch-package.ts";
import { filesOf, findPackage, type InstalledPackage, type Manifest, pathFrom } from "./installed-package.ts";
import { canDoWithout, hasPlatformBuilds } from "./shipped-packages.ts";

/** A package as Lambda needs it. */
export interface LambdaPackage extends InstalledPackage {
  /** From its folder. */
  readonly files: readonly string[];
  /** Whether it holds machine code. */
  readonly isNative: boolean;
  readonly dependencies: Map<string, LambdaPackage>;
}

const CPU_NAMES = { arm64: /arm64|aarch64/, x64: /x64|x86[_-]64|amd64/ };

/** Follows installed packages to all that they depend on, with Lambda's builds in place of this machine's. */
export class LambdaPackages {
  private known = new Map<string, LambdaPackage>();

  constructor(
    private readonly architecture: Architecture,
    private readonly project: UserProject,
  ) {}

  /** Throws `UsageError`, with the reason alone, if Lambda could not load it. */
  resolve(installed: InstalledPackage, from = installed.folder): LambdaPackage {
    const { folder, manifest } = installed;
    const known = this.known.get(folder);
    if (known) return known;
    if (!this.suits(manifest)) throw new UsageError(`${manifest.name} is for other platforms`);
    this.checkLocked(installed);

    const files = filesOf(installed)
      .map((file) => ({ file, path: pathFrom(folder, file) }))
      .filter(({ path }) => !/\.d\.[cm]?ts$/.test(path))
      .map(({ file, path }) => ({ path, binary: inspectBinary(file, path, this.architecture) }));
    const kept = files.filter(({ binary }) => !binary?.misfit);
    const fitting = kept.flatMap(({ path, binary }) => (binary ? [path] : []));
    const resolved: LambdaPackage = {
      ...installed,
      files: kept.map(({ path }) => path),
      isNative: fitting.length > 0,
      dependencies: new Map(),
    };
    this.known.set(folder, resolved);
    this.addDependencies(resolved, from);

    if ([...resolved.dependencies.keys()].some((name) => this.isOurBuild(name))) return resolved;
    const tooNew = files.find(({ path, binary }) => binary?.isTooNew && !fitting.some((each) => replaces(each, path)));
    if (tooNew) throw new UsageError(`${manifest.name}/${tooNew.path} ${tooNew.binary?.misfit}`);
    if (resolved.isNative) return resolved;
    if (hasPlatformBuilds(installed)) throw new UsageError(`${manifest.name} has no build for it`);
    // Other binaries may be helpers for other systems, unless an install script chose them for this machine.
    const hasScript = ["preinstall", "install", "postinstall"].some((name) => manifest.scripts?.[name]);
    const lost = files.find(({ path, binary }) => binary && (hasScript || path.endsWith(".node")));
    if (lost) throw new UsageError(`${manifest.name}/${lost.path} ${lost.binary?.misfit}`);
    return resolved;
  }

  /** For a package that its importer can do without. */
  resolveIfAble(installed: InstalledPackage): LambdaPackage | undefined {
    const before = new Map(this.known);
    try {
      return this.resolve(installed);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.known = before;
      return undefined;
    }
  }

  private addDependencies(parent: LambdaPackage, from: string): void {
    const { name: parentName, dependencies, optionalDependencies, peerDependencies } = parent.manifest;
    for (const [name, range] of Object.entries({ ...peerDependencies, ...dependencies, ...optionalDependencies })) {
      if (name === "flintwork" || name.startsWith("@types/")) continue;
      const [installed, isOptional] = [findPackage(name, from), canDoWithout(parent, name)];
      let child: LambdaPackage | undefined;
      if (optionalDependencies?.[name] !== undefined && this.isOurBuild(name)) {
        // What is found may belong to another version of the parent.
        const isRight = installed && (!/^\d+\.\d+\.\d+/.test(range) || installed.manifest.version === range);
        child = isRight ? this.resolve(installed) : this.resolve(fetchPackage(name, range, this.project), from);
      } else if (installed) {
        child = isOptional ? this.resolveIfAble(installed) : this.resolve(installed);
      } else if (!isOptional && dependencies?.[name] !== undefined) {
        throw new UsageError(`${parentName} needs ${name}, which is not installed`);
      }
      if (child) parent.dependencies.set(name, child);
    }
  }

  private checkLocked({ folder, manifest: { name = "", version } }: InstalledPackage): void {
    const { lockFile, cache } = this.project;
    if (!folder.includes("node_modules") || folder.startsWith(cache)) return;
    const locked = lockFile?.versionsOf(name).map((each) => each.version) ?? [];
    if (locked.length === 0 || locked.includes(version ?? "")) return;
    throw new UsageError(`${name} ${version} is installed, and ${lockFile?.name} has ${locked[0]}. Install again`);
  }

  /** What is not installed has no manifest to ask, and such packages all say it in their names. */
  private isOurBuild(name: string): boolean {
    return name.includes("linux") && CPU_NAMES[this.architecture].test(name) && !name.includes("musl");
  }

  private suits({ name = "", os, cpu, libc }: Manifest): boolean {
    const allows = (value: string, written: readonly string[] | string = []): boolean => {
      const list = [written].flat();
      return !list.includes(`!${value}`) && (list.includes(value) || list.every((each) => /^(!|any$)/.test(each)));
    };
    return allows("linux", os) && allows(this.architecture, cpu) && allows("glibc", libc) && !/-musl$/.test(name);
  }
}

/** Whether a package that has the binary `fitting` can do without `other`. It may hold a build for each glibc. */
function replaces(fitting: string, other: string): boolean {
  if (other.endsWith(".node")) return fitting.endsWith(".node");
  // A library is found by its name. A command-line tool beside an addon is not needed to load it.
  return /\.so(\.\d+)*$/.test(other) ? basename(fitting) === basename(other) : true;
}

/** Lays packages out as npm would, so that Node finds each one's own dependencies. Gives them by their folders. */
export function layOut(top: ReadonlyMap<string, LambdaPackage>): Map<string, LambdaPackage> {
  const queue = [...top].map(([name, found]) => ({ path: [name], found }));
  const folderOf = (path: readonly string[]): string => path.map((name) => `node_modules/${name}`).join("/");
  const placed = new Map(queue.map(({ path, found }) => [folderOf(path), found]));
  for (const { path, found } of queue) {
    for (const [name, child] of found.dependencies) {
      const candidates = [...path.map((_, up) => [...path.slice(0, path.length - up), name]), [name]];
      const nearest = candidates.map((each) => placed.get(folderOf(each))).find(Boolean);
      if (nearest?.folder === child.folder) continue;
      if (path.length > 20) throw new UsageError(`Versions of ${name} depend on each other in a circle`);
      const place = nearest ? [...path, name] : [name];
      placed.set(folderOf(place), child);
      queue.push({ path: place, found: child });
    }
  }
  return placed;
}
