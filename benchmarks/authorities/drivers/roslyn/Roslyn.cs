// Roslyn: every method, constructor, destructor, operator and local function. One is documented if the compiler
// would write XML for it. Its text is given as written, since the XML spells out each `cref`.
//
// No symbol is defined, and the code that `#if` then turns off is reported as unseen. No project file is read, so no
// analyser or generator runs. Warnings are those of `csc -doc`.
using System.Text.Json;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.CSharp.Syntax;

var options = new CSharpParseOptions(LanguageVersion.Preview, DocumentationMode.Diagnose);
var paths = Console.In.ReadToEnd().Split('\n', StringSplitOptions.RemoveEmptyEntries);
var trees = paths.Select(path => CSharpSyntaxTree.ParseText(File.ReadAllText(path), options, path)).ToList();
var compilation = CSharpCompilation.Create(
    "Project",
    trees,
    [MetadataReference.CreateFromFile(typeof(object).Assembly.Location)],
    new CSharpCompilationOptions(OutputKind.DynamicallyLinkedLibrary));

foreach (var tree in trees)
{
    var path = tree.FilePath;
    var model = compilation.GetSemanticModel(tree);
    foreach (var node in tree.GetRoot().DescendantNodes())
    {
        if (NameOf(node) is not SyntaxToken name) continue;
        var line = name.GetLocation().GetLineSpan().StartLinePosition.Line + 1;
        var body = node.ChildNodes().Any(child => child is BlockSyntax or ArrowExpressionClauseSyntax);
        var comment = CommentOf(model.GetDeclaredSymbol(node), node);
        Print(new { path, line, name = name.Text, body, comment });
    }
    foreach (var trivia in tree.GetRoot().DescendantTrivia().Where(each => each.IsKind(SyntaxKind.DisabledTextTrivia)))
    {
        var lines = trivia.GetLocation().GetLineSpan();
        Print(new { path, unseen = new[] { lines.StartLinePosition.Line + 1, lines.EndLinePosition.Line } });
    }
}
foreach (var diagnostic in compilation.GetDiagnostics().Where(each => each.Severity >= DiagnosticSeverity.Warning))
{
    var path = diagnostic.Location.SourceTree?.FilePath ?? "";
    Print(new { path, warning = $"{diagnostic.Id}: {diagnostic.GetMessage()}" });
}

static void Print(object record) => Console.WriteLine(JsonSerializer.Serialize(record));

static SyntaxToken? NameOf(SyntaxNode node) => node switch
{
    MethodDeclarationSyntax method => method.Identifier,
    ConstructorDeclarationSyntax constructor => constructor.Identifier,
    DestructorDeclarationSyntax destructor => destructor.Identifier,
    OperatorDeclarationSyntax overload => overload.OperatorToken,
    ConversionOperatorDeclarationSyntax conversion => conversion.Type.GetFirstToken(),
    LocalFunctionStatementSyntax local => local.Identifier,
    _ => null,
};

static string CommentOf(ISymbol symbol, SyntaxNode node)
{
    if (node is LocalFunctionStatementSyntax || string.IsNullOrEmpty(symbol.GetDocumentationCommentXml())) return "";
    // A partial method with no comment takes that of its other part.
    var declared = (symbol as IMethodSymbol)?.PartialDefinitionPart?.DeclaringSyntaxReferences[0].GetSyntax();
    var own = WrittenAbove(node);
    return own == "" && declared != null ? WrittenAbove(declared) : own;
}

static string WrittenAbove(SyntaxNode node) => string.Concat(
    node.GetLeadingTrivia()
        .Where(trivia => trivia.GetStructure() is DocumentationCommentTriviaSyntax)
        .Select(trivia => trivia.ToFullString()));
