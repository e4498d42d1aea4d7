/** Words about a run. The page makes links of the runs and stages that they name. */
export type Sentence = readonly (string | { readonly runId: string } | { readonly stageId: number })[];

export function textOf(sentence: Sentence): string {
  return sentence
    .map((part) => (typeof part === "string" ? part : "runId" in part ? part.runId : part.stageId))
    .join("");
}
