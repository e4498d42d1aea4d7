import type { QueryDefinition } from "./definition.ts";

/**
 * A piece of SQL with its values, made by `db.expr`. A plain string is not accepted in its place, which prevents SQL
 * injection.
 */
export class Expression {
  /** @internal */
  readonly text: string;
  /** @internal */
  readonly tables: QueryDefinition["tables"];
  /** @internal */
  readonly params: QueryDefinition["params"];
  /** @internal */
  readonly functions: QueryDefinition["functions"];
  /** @internal */
  readonly callSite: string;
  /** Keeps any other object from having this type. */
  declare private readonly isExpression: true;

  /** @internal */
  constructor(parts: Omit<QueryDefinition, "label">) {
    ({ text: this.text, tables: this.tables, params: this.params, callSite: this.callSite } = parts);
    this.functions = parts.functions;
  }

  /** @internal */
  get [Symbol.toStringTag](): string {
    return "Expression";
  }
}
