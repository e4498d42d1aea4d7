import { createRequire } from "node:module";
import { dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { types } from "node:util";
import { compileFunction, constants } from "node:vm";
import { type LikelyPackage, loadedPackages } from "../../core/require-package.ts";
import { packageNameOf, type Shipment } from "../../core/shipment.ts";

/** What a bundle calls in place of all that depends on where it runs. Stored bundles use these names. */
export interface ProgramModules {
  /** The `import.meta` of a source file. */
  at(path: string): { readonly url: string; readonly filename: string; readonly dirname: string };
  /** What importing a shipped package gives. The bundler took it for CommonJS, which it may not be. */
  imported(module: unknown, fromCommonJs: (module: unknown) => unknown): unknown;
}

/** Hears which package is being loaded, since one that crashes its process cannot say so. */
export interface LoadWatcher {
  loading(id: string | undefined): void;
}

/** Named for the message that a program gets when it opens a file that was not shipped. */
const NOWHERE = "/not-listed-in-assets";

/** Why `require` may refuse an ES module that `import` takes. */
const ONLY_IMPORT = ["ERR_REQUIRE_ASYNC_MODULE", "ERR_REQUIRE_ESM", "ERR_PACKAGE_PATH_NOT_EXPORTED"];

/** A thread serves one run. */
let shippedCwd: string | undefined;

export function programModules(cwd: string | undefined): ProgramModules {
  return {
    at(path) {
      const filename = resolve(shippedCwd ?? cwd ?? NOWHERE, path);
      return { url: pathToFileURL(filename).href, filename, dirname: dirname(filename) };
    },
    imported: (module, fromCommonJs) => (types.isModuleNamespaceObject(module) ? module : fromCommonJs(module)),
  };
}

/**
 * Loads the packages before any replay begins. A package that drew a random number while loading inside a replay would
 * shift the body's numbers in that replay and not in the next.
 */
export async function loadShipment(shipment: Shipment, cwd: string, loader: LoadWatcher): Promise<void> {
  shippedCwd = cwd;
  for (const id of shipment.imports) {
    const from = shipment.type === "in-place" ? shipment.packages[packageNameOf(id)]?.from : undefined;
    loader.loading(id);
    try {
      const module = await load(id, join(resolve(cwd, from ?? "."), "program.js"));
      loadedPackages.set(id, () => module);
    } catch (error) {
      // Throw only on import: the program may import it inside a `try`, or never reach the import.
      loadedPackages.set(id, () => {
        throw error;
      });
    }
  }
  loader.loading(undefined);
}

/**
 * Preloads a package to save `loadShipment` time. Errors are ignored, since `loadShipment` reports them if the package
 * is needed.
 */
export function loadAhead({ name, importer }: LikelyPackage): void {
  try {
    createRequire(importer)(name);
  } catch {}
}

async function load(id: string, filename: string): Promise<unknown> {
  try {
    return createRequire(filename)(id);
  } catch (error) {
    if (!ONLY_IMPORT.includes(String((error as NodeJS.ErrnoException).code))) throw error;
    const importModuleDynamically = constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
    return compileFunction("return import(id)", ["id"], { filename, importModuleDynamically })(id);
  }
}
