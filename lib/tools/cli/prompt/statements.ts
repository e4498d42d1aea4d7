/** Quoted text and line comments, which may still be open, the start of a block comment, semicolons and spaces. */
const TOKEN =
  /(?<![\w$])(?:e'(?:[^'\\]|\\.?|'')*(?:'|$)|(\$(?:[a-z_]\w*)?\$).*?(?:\1|$))|'[^']*'?|"[^"]*"?|--[^\n]*|\/\*|;|\s+/gis;

interface Token {
  readonly start: number;
  readonly end: number;
  /** Spaces, or a comment that has ended. */
  readonly isBlank: boolean;
}

/** The statements that have ended, without their semicolons, and what follows them. */
export function splitStatements(text: string): { statements: string[]; rest: string } {
  const statements: string[] = [];
  let from = 0;
  for (const { start, end } of tokensOf(text)) {
    if (text[start] !== ";") continue;
    statements.push(text.slice(from, start).trim());
    from = end;
  }
  const rest = text.slice(from);
  return { statements: statements.filter((each) => onOneLine(each) !== ""), rest: onOneLine(rest) ? rest : "" };
}

/** The same statement, without its comments and its layout. */
export function onOneLine(text: string): string {
  const parts: string[] = [];
  let from = 0;
  for (const { start, end, isBlank } of tokensOf(text)) {
    if (!isBlank) continue;
    parts.push(text.slice(from, start));
    from = end;
  }
  return [...parts, text.slice(from)].filter(Boolean).join(" ");
}

function* tokensOf(text: string): Generator<Token> {
  const pattern = new RegExp(TOKEN);
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const { 0: token, index: start } = match;
    const closed = token === "/*" ? commentEnd(text, start) : undefined;
    if (token === "/*") pattern.lastIndex = closed ?? text.length;
    yield { start, end: pattern.lastIndex, isBlank: closed !== undefined || /^(\s|--)/.test(token) };
  }
}

/** Block comments nest. */
function commentEnd(text: string, start: number): number | undefined {
  let depth = 0;
  for (const { 0: mark, index } of text.slice(start).matchAll(/\/\*|\*\//g)) {
    depth += mark === "/*" ? 1 : -1;
    if (depth === 0) return start + index + mark.length;
  }
  return undefined;
}
