import type * as t from "@babel/types";
import { evaluate } from "./expressions.ts";
import { definedCell, get } from "./properties.ts";
import type { Rehearsal } from "./rehearsal.ts";
import { hoist, run } from "./statements.ts";
import { fileOf, isInPackage, keyName, namesIn } from "./syntax.ts";
import { type Cell, Scope, Thing, traced, type Value } from "./values.ts";

/** A program's files, as the bundler found them. */
export interface Sources {
  readonly entry: string;
  /** The file that an import in `from` names. */
  resolve(from: string, name: string): string | undefined;
  textOf(path: string): string;
  /** Absent for a file that is too large, or is not code. */
  syntaxOf(path: string): t.Program | undefined;
}

const MAX_PACKAGE_FILES = 40;

/** One rehearsal's modules. Of packages it looks only into those that `opened` names a file of. */
export class Modules {
  /** Each one's `module`, by its path or its name. */
  readonly #loaded = new Map<string, Value>();
  #packageFiles = 0;

  constructor(
    private readonly sources: Sources,
    private readonly opened: ReadonlySet<string>,
  ) {}

  textOf(node: t.Node): string {
    return this.sources.textOf(fileOf(node)).slice(node.start ?? 0, node.end ?? 0);
  }

  /** What `from` gets by importing `name`. */
  load(r: Rehearsal, from: t.Node, name: string): Value {
    const path = this.sources.resolve(fileOf(from), name);
    const isClosed =
      path && isInPackage(path) && !this.opened.has(path) && !(isInPackage(fileOf(from)) && /^\./.test(name));
    return this.exportsOf(r, path ?? name, path && !isClosed ? undefined : name.replace(/^node:/, ""));
  }

  /** With a `name`, the module is known by that alone. */
  exportsOf(r: Rehearsal, path: string, name?: string): Value {
    if (!this.#loaded.has(path)) {
      const isOverLimit = !name && isInPackage(path) && this.#packageFiles++ >= MAX_PACKAGE_FILES;
      const program = name || isOverLimit ? undefined : this.sources.syntaxOf(path);
      const [module, exports] = [new Thing(true), new Thing(true)];
      Object.assign(
        exports,
        program ? { kind: "object" } : { name, packageFile: isInPackage(path) ? path : undefined },
      );
      module.cell("exports").value = traced(exports);
      this.#loaded.set(path, traced(module));
      // A module that a task loads lasts as long as one that the body does.
      const { errand, node, site } = r;
      r.errand = undefined;
      if (program) this.#run(r, program, traced(module), exports);
      [r.errand, r.site] = [errand, site];
      r.at(node);
    }
    return this.#loaded.get(path)?.thing.cell("exports").value as Value;
  }

  #run(r: Rehearsal, program: t.Program, module: Value, exports: Thing): void {
    const scope = new Scope(r.globals, true, true);
    const native = ([name]: readonly Value[]): Value => this.load(r, program, String(name?.thing.constant?.value));
    scope.declare("module", module);
    scope.declare("exports", traced(exports));
    scope.declare("this", traced(exports));
    scope.declare("require", r.make({ native }));
    hoist(r, program.body, scope);
    for (const node of program.body) if (node.type === "ImportDeclaration") this.#import(r, node, scope);
    const share = (name: string, cell: Cell | undefined): unknown => cell && exports.cells.set(name, cell);
    for (const node of program.body) {
      if (node.type === "ExportAllDeclaration") {
        for (const [name, cell] of this.load(r, node, node.source.value).thing.cells) share(String(name), cell);
      } else if (node.type === "ExportDefaultDeclaration") {
        const { declaration } = node;
        const named =
          "id" in declaration && declaration.type.endsWith("Declaration") ? declaration.id?.name : undefined;
        if (named) run(r, declaration, scope);
        const isFunction = declaration.type === "FunctionDeclaration";
        const value = (): Value =>
          isFunction ? r.make({ closure: { node: declaration, scope } }) : evaluate(r, declaration, scope);
        share("default", named ? scope.find(named) : scope.declare("default", value()));
      } else if (node.type === "ExportNamedDeclaration") {
        const { declaration, source, specifiers } = node;
        if (declaration) run(r, declaration, scope);
        const ids = declaration?.type === "VariableDeclaration" ? declaration.declarations : [declaration];
        for (const each of ids) {
          for (const name of each && "id" in each ? namesIn(each.id ?? null) : []) share(name, scope.find(name));
        }
        const from = source && this.load(r, node, source.value);
        for (const each of specifiers) {
          if (each.type !== "ExportSpecifier") continue;
          share(
            keyName(each.exported) ?? "",
            from ? importedCell(r, from, each.local.name) : scope.find(each.local.name),
          );
        }
      } else {
        run(r, node, scope);
      }
    }
  }

  #import(r: Rehearsal, node: t.ImportDeclaration, scope: Scope): void {
    if (node.importKind === "type") return;
    const from = this.load(r, node, node.source.value);
    for (const each of node.specifiers) {
      const name = each.type === "ImportSpecifier" ? (keyName(each.imported) ?? "") : "default";
      const isWhole = each.type === "ImportNamespaceSpecifier" || (name === "default" && !from.thing.cells.has(name));
      if (isWhole) scope.declare(each.local.name, from);
      else scope.variables.set(each.local.name, importedCell(r, from, name));
    }
  }
}

/** The importer shares the variable itself. */
function importedCell(r: Rehearsal, from: Value, name: string): Cell {
  const { thing } = get(r, { owner: from, key: name });
  const isGetter = definedCell(from.thing, name)?.getter !== undefined;
  return isGetter ? new Scope(undefined, true).declare(name, traced(thing)) : from.thing.cell(name);
}
