/** Quoted text and comments, which may still be open, and semicolons. */
const TOKEN =
  /(?<![\w$])(?:e'(?:[^'\\]|\\.?|'')*(?:'|$)|(\$(?:[a-z_]\w*)?\$).*?(?:\1|$))|'[^']*'?|"[^"]*"?|--[^\n]*|\/\*.*?(?:\*\/|$)|;|\s+/gis;

/** The statements that have ended, without their semicolons, and what follows them. */
export function splitStatements(text: string): { statements: string[]; rest: string } {
  const statements: string[] = [];
  let from = 0;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token !== ";") continue;
    statements.push(text.slice(from, index).trim());
    from = index + 1;
  }
  const rest = text.slice(from);
  return { statements: statements.filter((each) => onOneLine(each) !== ""), rest: onOneLine(rest) ? rest : "" };
}

/** The same statement, without its comments and its layout. */
export function onOneLine(text: string): string {
  const isSpace = (token: string): boolean => /^(\s|--|\/\*.*\*\/$)/s.test(token);
  let spaceEnd = -1;
  const shortened = text.replace(TOKEN, (token: string, _: unknown, at: number) => {
    if (!isSpace(token)) return token;
    const follows = at === spaceEnd;
    spaceEnd = at + token.length;
    return follows ? "" : " ";
  });
  return shortened.trim();
}
