// The TypeScript compiler, for JavaScript too: every function that it has a name for, with its JSDoc.
//
// - It reads only comments that open with `/**`.
// - As in an editor's hover, a block that only defines a type documents no function, and an implementation with no
//   comment shows that of its first documented overload.
// - A variable that holds a call's result, as in `const Card = memo(() => ...)`, is listed with no body unless the
//   checker knows that it cannot be called. So we may pair it, but need not.
//
// Warnings are errors of syntax, in code and in JSDoc.
const fs = require("fs");
const ts = require("typescript");

const paths = fs.readFileSync(0, "utf8").split("\n").filter(Boolean);
const options = { allowJs: true, jsx: ts.JsxEmit.Preserve, target: ts.ScriptTarget.ESNext, noResolve: true, types: [] };
const program = ts.createProgram(paths, options);
const checker = program.getTypeChecker();

function onlyDefinesType(block) {
  const tags = block.tags ?? [];
  const definesType = tags.some((tag) => ts.isJSDocTypedefTag(tag) || ts.isJSDocCallbackTag(tag));
  return definesType && !tags.some((tag) => ts.isJSDocParameterTag(tag) || ts.isJSDocReturnTag(tag));
}

function ownComment(node) {
  const blocks = ts.getJSDocCommentsAndTags(node).map((part) => (ts.isJSDoc(part) ? part : part.parent));
  return blocks.find((block) => ts.isJSDoc(block) && !onlyDefinesType(block))?.getText() ?? "";
}

function overloadComment(node) {
  const overloads = (node.symbol?.declarations ?? []).filter((other) => other.kind === node.kind && !other.body);
  return overloads.map(ownComment).find(Boolean) ?? "";
}

// The function with any brackets, `as` or `satisfies` around it.
function outermost(node) {
  const outer = node.parent;
  const isWrapped = ts.isParenthesizedExpression(outer) || ts.isAsExpression(outer) || ts.isSatisfiesExpression(outer);
  return isWrapped ? outermost(outer) : node;
}

function nameOf(node) {
  if (ts.isConstructorDeclaration(node)) return "constructor";
  const whole = outermost(node);
  const holder = whole.parent;
  if (holder.initializer === whole && holder.name) return holder.name.getText();
  if (ts.isBinaryExpression(holder) && holder.operatorToken.kind === ts.SyntaxKind.EqualsToken) {
    return (holder.left.name ?? holder.left).getText();
  }
  const isDefault = ts.isExportAssignment(holder) || ts.isFunctionDeclaration(node);
  return ts.getNameOfDeclaration(node)?.getText() ?? (isDefault ? "default" : "");
}

function mayHoldFunction(node) {
  if (!ts.isVariableDeclaration(node) || !node.initializer || !ts.isCallExpression(node.initializer)) return false;
  const type = checker.getTypeAtLocation(node);
  return Boolean(type.flags & ts.TypeFlags.Any) || type.getCallSignatures().length > 0;
}

function report(path) {
  const file = program.getSourceFile(path);

  function print(node, name, body, comment) {
    const line = file.getLineAndCharacterOfPosition((node.name ?? node).getStart()).line + 1;
    console.log(JSON.stringify({ path, line, name, body, comment }));
  }

  function visit(node) {
    if (ts.isFunctionLike(node) && nameOf(node)) {
      const comment = ownComment(node) || ownComment(outermost(node)) || overloadComment(node);
      print(node, nameOf(node), Boolean(node.body), comment);
    } else if (mayHoldFunction(node) && ownComment(node)) {
      print(node, node.name.getText(), false, ownComment(node));
    }
    ts.forEachChild(node, visit);
  }

  visit(file);
  for (const diagnostic of [...program.getSyntacticDiagnostics(file), ...(file.jsDocDiagnostics ?? [])]) {
    console.log(JSON.stringify({ path, warning: ts.flattenDiagnosticMessageText(diagnostic.messageText, " ") }));
  }
}

paths.forEach(report);
