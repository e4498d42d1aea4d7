// Iceberg's types, spelt as its JSON spells them. A field is known by its id, and its name may change.

/** A primitive is its name, such as `"long"` or `"decimal(9, 2)"`. */
export type Type = string | Struct | List | MapType;

export interface Struct {
  readonly type: "struct";
  readonly fields: readonly Field[];
}

interface List {
  readonly type: "list";
  readonly "element-id": number;
  readonly element: Type;
  readonly "element-required": boolean;
}

interface MapType {
  readonly type: "map";
  readonly "key-id": number;
  readonly key: Type;
  readonly "value-id": number;
  readonly value: Type;
  readonly "value-required": boolean;
}

export interface Field {
  readonly id: number;
  readonly name: string;
  readonly required: boolean;
  readonly type: Type;
  readonly doc?: string;
  /** Its value in files that were written before it was added. */
  readonly "initial-default"?: unknown;
}

export interface Schema extends Struct {
  readonly "schema-id": number;
}

/** Gives ids to the fields of files that have none. */
export interface NameMapping {
  readonly "field-id"?: number;
  readonly names: readonly string[];
  readonly fields?: readonly NameMapping[];
}

/** A primitive's name without its parameters, or else "struct", "list" or "map". */
export function kindOf(type: Type): string {
  return typeof type === "string" ? type.replace(/[([].*/s, "") : type.type;
}

export function digitsOf(type: Type): { precision: number; scale: number } | undefined {
  const [, precision, scale] = (typeof type === "string" && /^decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)$/.exec(type)) || [];
  return precision === undefined ? undefined : { precision: Number(precision), scale: Number(scale) };
}

/** A list's element, and a map's key and value, are fields too. */
export function fieldsOf(type: Type): readonly Field[] {
  if (typeof type === "string") return [];
  switch (type.type) {
    case "struct":
      return type.fields;
    case "list":
      return [{ id: type["element-id"], name: "element", required: type["element-required"], type: type.element }];
    case "map":
      return [
        { id: type["key-id"], name: "key", required: true, type: type.key },
        { id: type["value-id"], name: "value", required: type["value-required"], type: type.value },
      ];
  }
}

/** By id, the fields that lead to each field, ending with itself. */
export function pathsOf(type: Type, above: readonly Field[] = []): Map<number, readonly Field[]> {
  return new Map(
    fieldsOf(type).flatMap((field) => {
      const path = [...above, field];
      return [[field.id, path] as const, ...pathsOf(field.type, path)];
    }),
  );
}

/** Whether a row has one value of the field: it is in no list and no map. */
export function isSingle(path: readonly Field[]): boolean {
  return path.slice(0, -1).every(({ type }) => kindOf(type) === "struct");
}

export function nameOf(path: readonly Field[]): string {
  return path.map(({ name }) => name).join(".");
}
