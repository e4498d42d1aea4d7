/**
 * What a program needs that its bundle cannot hold: native and WASM packages, and assets.
 * It is written into the bundle, so the hash that pins a run to its code pins it to these too.
 */
export type Shipment = {
  /** What the program imports from its shipped packages, such as `tiktoken/lite`. */
  readonly imports: readonly string[];
} & (InPlace | Archived);

/** A local run uses the files where they are. Paths are from the run's `cwd`. */
export interface InPlace {
  readonly type: "in-place";
  /** By name. `from` is a folder from which the name resolves. */
  readonly packages: Readonly<Record<string, { readonly from: string; readonly version: string }>>;
  /** Each file's hash. */
  readonly assets: Readonly<Record<string, string>>;
}

/** A run on a stack has copies in the bucket. They unpack into one folder, with the packages in its `node_modules`. */
export interface Archived {
  readonly type: "archived";
  readonly packages: Readonly<Record<string, { readonly version: string }>>;
  /** Their hashes. */
  readonly archives: readonly string[];
  /** Where in that folder the program's paths start from. */
  readonly cwd: string;
  /** Absent if the packages run anywhere. */
  readonly builtFor?: { readonly platform: `linux-${Architecture}`; readonly packages: readonly string[] };
}

/** As Node names Lambda's two. */
export type Architecture = "arm64" | "x64";

/** What a bundle calls the `ProgramModules` that it is given. */
export const MODULES_VARIABLE = "__flintwork";

const MARK = "//# flintworkShipment=";
const MAP_MARK = "\n//# sourceMappingURL=";

/** Inserts the shipment just before the source map's line, so that no line of code moves. */
export function withShipment(code: string, shipment: Shipment): string {
  const { start, end } = lineBeforeMap(code);
  const before = code.startsWith(MARK, start) ? code.slice(0, start) : `${code.slice(0, end)}\n`;
  // JavaScript treats these two characters as line breaks, so they would end the comment.
  const json = JSON.stringify(shipment).replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
  return before + MARK + json + code.slice(end);
}

export function shipmentOf(code: string): Shipment | undefined {
  const { start, end } = lineBeforeMap(code);
  return code.startsWith(MARK, start) ? JSON.parse(code.slice(start + MARK.length, end)) : undefined;
}

function lineBeforeMap(code: string): { start: number; end: number } {
  const end = code.lastIndexOf(MAP_MARK);
  return { start: code.lastIndexOf("\n", end - 1) + 1, end };
}

/** The package that an import names: `@scope/name` of `@scope/name/part`. */
export function packageNameOf(id: string): string {
  return id.split("/", id.startsWith("@") ? 2 : 1).join("/");
}
