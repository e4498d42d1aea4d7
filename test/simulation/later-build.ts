import { load } from "./load.mjs";

/** What a later release might change: the format, a setting, and the engine's arithmetic. */
const EDITS = [
  { file: "lib/core/protocol/messages.ts", replace: "FORMAT_VERSION = ", with: "FORMAT_VERSION = 1 + " },
  {
    file: "lib/core/conf/settings.ts",
    replace: "SETTINGS = {",
    with: 'SETTINGS = { "later.salt": setting(is.count, "7", ""),',
  },
  { file: "lib/core/engine-version.ts", replace: "ENGINE_VERSION = ", with: "ENGINE_VERSION = 1 + " },
  // A replay of the earlier engine's outcomes diverges, and one that lacks the setting throws.
  {
    file: "lib/engine/replay/replay.ts",
    replace: ".update(text)",
    with: '.update(text).update(this.conf["later.salt"].toString())',
  },
];

/** The simulator, bundled with a Flintwork that is one release ahead of the source. */
export function loadLaterBuild(...more: typeof EDITS): Promise<typeof import("./redeploy.ts")> {
  return load("redeploy", ...EDITS, ...more);
}
