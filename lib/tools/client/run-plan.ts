import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { masterConf } from "../../backends/master.ts";
import { type ConfInput, mergeConf, parseConf } from "../../core/conf/parse-conf.ts";
import { readPools } from "../../core/conf/pools.ts";
import type { Conf, ConfKey, PoolSpec } from "../../core/conf/settings.ts";
import { ENGINE_VERSION } from "../../core/engine-version.ts";
import { UsageError } from "../../core/errors.ts";
import { checkRunId, type EarlierWork, type RunSpec } from "../../core/protocol/runs.ts";
import { IMPLIED_PACKAGES, type LikelyPackage } from "../../core/require-package.ts";
import { shipmentOf } from "../../core/shipment.ts";
import { systemClock } from "../../core/system-clock.ts";
import { contentHash } from "../../state/records.ts";
import type { PackedProgram } from "../shipping/pack-program.ts";
import { type Bundle, bundleProgram, isProgramFile, type ShippingOptions } from "./bundle.ts";
import type { Place } from "./runs.ts";

export interface RunOptions extends ShippingOptions {
  /** What the program gets as `args`. */
  readonly args?: Readonly<Record<string, string>>;
  /** Settings, as for `--conf`. */
  readonly conf?: ConfInput;
  /**
   * If a run has this id already, it is joined or resumed, and no second one starts.
   * @default the program's name and a random suffix
   */
  readonly id?: string;
}

/** A run that has been asked for and checked. */
export interface RunPlan extends Place {
  readonly id: string;
  /** Whether the user chose the id, which may then be in use. */
  readonly named: boolean;
  readonly program: string;
  /** The program's file, as it was given. Absent for a deployed program. */
  readonly entry?: string;
  /** Under way while the backend starts. Absent for a deployed program. */
  readonly bundle?: Promise<Bundle>;
  readonly likely?: LikelyPackage | undefined;
  /** Whether the user named any assets or packages. */
  readonly namesShipment?: boolean;
  /** The bundle as the master needs it. */
  readonly packed?: () => Promise<PackedProgram>;
  readonly args: Readonly<Record<string, string>>;
  /** The master's settings and the user's, as written. */
  readonly written: Readonly<Record<string, string>>;
  /** The settings that the user gave, or that come with a master that the user named. */
  readonly chosen: readonly ConfKey[];
  readonly conf: Conf;
  readonly pools?: readonly PoolSpec[];
  readonly cwd: string;
  /** The run that it goes on from, with that run's bundle if the code is to stay the same. */
  readonly retries?: { readonly runId: string; readonly bundle?: string; readonly earlierWork?: EarlierWork };
  warn(message: string): void;
}

export function planRun(place: Place, program: string, options: RunOptions, warn: RunPlan["warn"]): RunPlan {
  const cwd = process.cwd();
  const written = mergeConf(masterConf(place.master), options.conf);
  const conf = parseConf(written);
  const id = options.id ?? newRunId(program);
  checkRunId(id);
  const chosen = Object.keys(place.isDefault ? mergeConf(options.conf) : written) as ConfKey[];
  const plan = {
    ...place,
    id,
    named: options.id !== undefined,
    args: options.args ?? {},
    written,
    chosen,
    conf,
    cwd,
    warn,
  };
  const namesShipment = Boolean(options.assets?.length || options.nodeModules?.length);
  if (place.master.type === "aws" && !isProgramFile(program)) {
    if (!namesShipment) return { ...plan, program };
    throw new UsageError(`${program} is deployed with its own assets and packages. Name them in addProgram.`);
  }

  const pools = readPools(conf, cwd, warn);
  const bundle = bundleProgram(program, cwd, options).then(async (made) => {
    (await import("../lint/check-program.ts")).checkProgram(made.inputs, cwd);
    return made;
  });
  // It is awaited later, and may fail before then.
  bundle.catch(() => {});
  let packing: Promise<PackedProgram> | undefined;
  const packed = (): Promise<PackedProgram> => (packing ??= bundle.then((made) => packFor(place, made, warn)));
  const likely = likelyPackage(resolve(cwd, program));
  return { ...plan, program: basename(program), entry: program, likely, namesShipment, bundle, packed, pools };
}

/** A guess from the program's own file. A wrong one costs only time. */
function likelyPackage(importer: string): LikelyPackage | undefined {
  try {
    const text = readFileSync(importer, "latin1");
    const [, name] = [...IMPLIED_PACKAGES].find(([id]) => text.includes(id)) ?? [];
    return name ? { name, importer } : undefined;
  } catch {
    // The bundler says what is wrong with it.
    return undefined;
  }
}

/** Whether a run that exists has the planned code. Another release's bundles have other hashes, so there the name decides. */
export async function isSameProgram({ packed, program }: RunPlan, spec: RunSpec): Promise<boolean> {
  if (!packed || spec.engine !== ENGINE_VERSION || spec.firstOutcome !== undefined) return program === spec.program;
  return contentHash((await packed()).code) === spec.bundle;
}

/** Unless it names its own, a plan that resumes a run takes the assets and packages that the run's `code` lists. */
export async function planToResume(plan: RunPlan, spec: RunSpec, code: string): Promise<RunPlan> {
  const shipment = shipmentOf(code);
  if (!plan.entry || plan.namesShipment || shipment?.type !== "in-place") return plan;
  // The program may not bundle at all without its packages.
  if (await isSameProgram(plan, spec).catch(() => false)) return plan;
  const shipping = { assets: Object.keys(shipment.assets), nodeModules: Object.keys(shipment.packages) };
  const bundle = await bundleProgram(plan.entry, plan.cwd, shipping);
  return { ...plan, bundle: Promise.resolve(bundle), packed: () => packFor(plan, bundle, plan.warn) };
}

async function packFor({ master }: Place, bundle: Bundle, warn: RunPlan["warn"]): Promise<PackedProgram> {
  if (master.type === "aws") for (const message of bundle.unlisted) warn(message);
  if (master.type !== "aws" || !bundle.needs) return { code: bundle.code, archives: [] };
  const { readStack } = await import("../../backends/aws/stack-backend.ts");
  const { packProgram } = await import("../shipping/pack-program.ts");
  return packProgram(bundle, (await readStack(master.stack)).architecture);
}

export function newRunId(program: string): string {
  const words = basename(program)
    .replace(/\.\w+$/, "")
    .match(/[A-Za-z0-9]+/g) ?? ["run"];
  return `${words.join("-").slice(0, 40)}-${systemClock.uniqueId().slice(-8)}`;
}
