import { Recent } from "../../../lib/core/recent.ts";
import { type LoadedProgram, loadProgram, type ProgramLoader } from "../../../lib/engine/replay/loaded-program.ts";
import { loadSql } from "../../../lib/engine/replay/program-require.ts";
import { SourceFrames } from "../../../lib/engine/replay/source-frames.ts";

await loadSql();

const loaded = new Recent<LoadedProgram>(4);

/** Taking a stack for each RDD of each replay is costly, and no check reads the line that it gives. */
class OneCallSite extends SourceFrames {
  override callSite(): string {
    return "scenes.ts:1";
  }
}

/**
 * Compiles a bundle and reads its source map once for all simulated threads, which would otherwise be a tenth of a
 * seed's cost. Each replay still runs its top level afresh. The simulator's programs print nothing.
 */
export const loadOnce: ProgramLoader = (spec, code) => {
  const load = (): LoadedProgram => ({ ...loadProgram(spec, code, () => {}), frames: new OneCallSite(code) });
  return { ...loaded.get(spec.bundle, load), spec };
};
