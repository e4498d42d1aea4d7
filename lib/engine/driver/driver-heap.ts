import type { Conf } from "../../core/conf/settings.ts";
import { MIB } from "../../core/machine.ts";

/** How much of the driver function's memory the program's heap may take. */
export const DRIVER_HEAP_SHARE = 0.8;

export function driverHeapMb(conf: Conf, memoryMb: number): number {
  return Math.round(Math.min(conf["driver.memory"] / MIB, memoryMb * DRIVER_HEAP_SHARE));
}
