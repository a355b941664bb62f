import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.util.DocTrees;
import com.sun.source.util.JavacTask;
import com.sun.source.util.TreePathScanner;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaFileObject;
import javax.tools.StandardLocation;
import javax.tools.ToolProvider;

/**
 * javac's DocTrees: every method and constructor, in local and anonymous classes too. Annotation processors are off.
 *
 * <p>Warnings are those of the compiler and of doclint, less its group "missing", which already complains of a method
 * with no comment and would go on to ask for each tag.
 */
public class Javac {
    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        // A module would need the modules that it requires.
        var paths = input.lines().filter(path -> !path.endsWith("module-info.java")).toList();
        var compiler = ToolProvider.getSystemJavaCompiler();
        var diagnostics = new DiagnosticCollector<JavaFileObject>();
        var files = compiler.getStandardFileManager(diagnostics, Locale.ROOT, StandardCharsets.UTF_8);
        files.setLocation(StandardLocation.CLASS_PATH, List.of());
        var options = List.of("-proc:none", "-Xdoclint:all,-missing", "-Xmaxerrs", "1000000", "-Xmaxwarns", "1000000");
        var sources = files.getJavaFileObjectsFromStrings(paths);
        var task = (JavacTask) compiler.getTask(null, files, diagnostics, options, null, sources);
        for (var unit : task.parse()) {
            report(unit, DocTrees.instance(task));
        }
        task.analyze();
        for (var diagnostic : diagnostics.getDiagnostics()) {
            String path = diagnostic.getSource() == null ? "" : diagnostic.getSource().getName();
            String message = diagnostic.getMessage(Locale.ROOT);
            System.out.printf("{\"path\": %s, \"warning\": %s}%n", quoted(path), quoted(message));
        }
    }

    static void report(CompilationUnitTree unit, DocTrees trees) {
        new TreePathScanner<Void, Void>() {
            @Override
            public Void visitMethod(MethodTree method, Void unused) {
                var owner = (ClassTree) getCurrentPath().getParentPath().getLeaf();
                var name = method.getReturnType() == null ? owner.getSimpleName() : method.getName();
                long start = trees.getSourcePositions().getStartPosition(unit, method);
                String comment = trees.getDocComment(getCurrentPath());
                System.out.printf(
                        Locale.ROOT,
                        "{\"path\": %s, \"line\": %d, \"name\": %s, \"body\": %b, \"comment\": %s}%n",
                        quoted(unit.getSourceFile().getName()),
                        unit.getLineMap().getLineNumber(start),
                        quoted(name.toString()),
                        method.getBody() != null,
                        quoted(comment == null ? "" : comment));
                return super.visitMethod(method, unused);
            }
        }.scan(unit, null);
    }

    static String quoted(String text) {
        var json = new StringBuilder("\"");
        for (char character : text.toCharArray()) {
            if (character < ' ' || character > '~' || character == '"' || character == '\\') {
                json.append(String.format("\\u%04x", (int) character));
            } else {
                json.append(character);
            }
        }
        return json.append('"').toString();
    }
}
