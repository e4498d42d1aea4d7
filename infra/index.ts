export { Flintwork } from "./flintwork.ts";
export type { Program } from "./program.ts";
export type {
  EventProps,
  FlintworkProps,
  ObjectCreatedProps,
  ProgramProps,
  RunEndedProps,
  TaskProps,
  TriggerProps,
} from "./props.ts";
export type { GlueDatabaseProps, TableAccessProps } from "./table-grants.ts";
