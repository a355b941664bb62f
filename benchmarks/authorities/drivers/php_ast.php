<?php
// PHP's own parser, through the `ast` extension: every named function and method, with the doc comment that
// reflection would give. Files are parsed and never loaded. Warnings are syntax errors.

function emit(array $record): void
{
    echo json_encode($record, JSON_INVALID_UTF8_SUBSTITUTE), "\n";
}

function visit(mixed $node, string $path): void
{
    if (!$node instanceof ast\Node) {
        return;
    }
    if ($node->kind === ast\AST_FUNC_DECL || $node->kind === ast\AST_METHOD) {
        emit([
            'path' => $path,
            'line' => $node->lineno,
            'name' => $node->children['name'],
            'body' => $node->children['stmts'] !== null,
            'comment' => $node->children['docComment'] ?? '',
        ]);
    }
    foreach ($node->children as $child) {
        visit($child, $path);
    }
}

foreach (file('php://stdin', FILE_IGNORE_NEW_LINES) as $path) {
    try {
        visit(ast\parse_file($path, 90), $path);
    } catch (CompileError $error) {
        emit(['path' => $path, 'warning' => $error->getMessage()]);
        emit(['path' => $path, 'unseen' => [1, PHP_INT_MAX]]);
    }
}
