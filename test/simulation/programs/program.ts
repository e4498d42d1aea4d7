import { type Context, defineProgram } from "flintwork";
import { playScenes } from "./scenes.ts";

/** The one program that the simulator submits. Its arguments choose what it does. */
export default defineProgram((sc: Context, args) => playScenes(sc, args));
