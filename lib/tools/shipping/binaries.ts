import { closeSync, openSync, readFileSync, readSync } from "node:fs";
import type { Architecture } from "../../core/shipment.ts";

/** What the functions' runtime, Node 24 on Amazon Linux 2023, can load. */
const LAMBDA = { node: 24, abi: 137, glibcMinor: 34 };

const ELF = "7f454c46";
const ELF_MACHINE_AT = 18;
const ELF_MACHINES = new Map<number, Architecture>([
  [62, "x64"],
  [183, "arm64"],
]);
const MACH_O = ["cffaedfe", "cefaedfe", "cafebabe"];

export interface Binary {
  /** Why Lambda cannot load it, if so. */
  readonly misfit?: string;
  /** It is built for Lambda's system and processor, and only its glibc is too new. */
  readonly isTooNew?: boolean;
}

/** Reads a package's file, at `path` in the package. Gives nothing unless it is machine code. */
export function inspectBinary(file: string, path: string, architecture: Architecture): Binary | undefined {
  const head = headOf(file);
  const magic = head.toString("hex", 0, 4);
  if (MACH_O.includes(magic) && !path.endsWith(".class")) return { misfit: "is built for macOS" };
  if (magic.startsWith("4d5a") && /\.(node|dll|exe)$/.test(path)) return { misfit: "is built for Windows" };
  if (magic !== ELF) return undefined;
  const machine = ELF_MACHINES.get(head.readUInt16LE(ELF_MACHINE_AT));
  if (machine !== architecture) return { misfit: `is built for ${machine ?? "another processor"}` };
  const system = /android|freebsd|musl/.exec(path)?.[0];
  if (system) return { misfit: `is built for ${system}` };
  const bytes = readFileSync(file);
  const misfit = path.endsWith(".node") ? addonMisfit(bytes, path) : undefined;
  if (misfit) return { misfit };
  const needed = glibcMinorOf(bytes);
  if (needed <= LAMBDA.glibcMinor) return {};
  return { misfit: `needs glibc 2.${needed}, and Lambda has 2.${LAMBDA.glibcMinor}`, isTooNew: true };
}

function addonMisfit(bytes: Buffer, path: string): string | undefined {
  if (bytes.includes("libc.musl")) return "is built for musl";
  // Node-API works on every version of Node. V8's own interface does not.
  const isPortable = bytes.includes("napi_register_module") || bytes.includes("napi_module_register");
  const fitsNode = bytes.includes(`node_register_module_v${LAMBDA.abi}`) || path.includes(String(LAMBDA.abi));
  return isPortable || fitsNode ? undefined : `is built for another version of Node than Lambda's ${LAMBDA.node}`;
}

/** A binary lists the versions of glibc's symbols that it needs, each as a string of its own. */
function glibcMinorOf(bytes: Buffer): number {
  const mark = "\0GLIBC_2.";
  let newest = 0;
  for (let at = bytes.indexOf(mark); at >= 0; at = bytes.indexOf(mark, at + 1)) {
    const minor = Number.parseInt(bytes.toString("latin1", at + mark.length, at + mark.length + 3), 10);
    if (minor > newest) newest = minor;
  }
  return newest;
}

function headOf(file: string): Buffer {
  const [head, descriptor] = [Buffer.alloc(ELF_MACHINE_AT + 2), openSync(file, "r")];
  try {
    readSync(descriptor, head);
    return head;
  } finally {
    closeSync(descriptor);
  }
}
