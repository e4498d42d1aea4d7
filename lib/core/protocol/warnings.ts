import { withoutCredentials } from "../credentials.ts";

/** Something that the user should know about a run, but that did not fail it. */
export interface RunWarning {
  /**
   * What it is about, such as "corrupt files". Each topic has its own limit, so that many warnings on one cannot hide
   * another.
   */
  readonly topic: string;
  readonly message: string;
}

export const MAX_WARNINGS_OF_A_TOPIC = 100;
const MAX_LENGTH = 1500;

/**
 * What to add to `raised` for this warning, if anything. Duplicates are dropped. Past the limit, one note says that the
 * rest are left out.
 */
export function admitWarning(raised: readonly RunWarning[], warning: RunWarning): RunWarning | undefined {
  const [topic, message] = [warning.topic, withoutCredentials(warning.message)];
  const text = message.length > MAX_LENGTH ? `${message.slice(0, MAX_LENGTH - 1)}…` : message;
  const alike = raised.filter((each) => each.topic === topic);
  if (alike.length > MAX_WARNINGS_OF_A_TOPIC || alike.some((each) => each.message === text)) return undefined;
  if (alike.length < MAX_WARNINGS_OF_A_TOPIC) return { topic, message: text };
  return { topic, message: `More than ${MAX_WARNINGS_OF_A_TOPIC} warnings about ${topic}. The rest are left out.` };
}
