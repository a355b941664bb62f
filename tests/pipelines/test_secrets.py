"""Every secret here is made up."""

import pytest

from pipelines.languages.catalogue import language_named
from pipelines.parsing.rows import read_table_row
from pipelines.parsing.secrets import redact
from pipelines.record import Record
from tests.support import outcomes

DJANGO_KEY = "k#2v(8=zebra!x@7q$w^m&4j*p)0_c+5n-t%h9d3f6g1l=s#uy"
FUNCTIONS = {
    "python": 'def f():\n    """Logs in."""\n    %s\n',
    "java": "class A {\n/** Logs in. */\nvoid f() {\n%s;\n} }",
    "go": "package a\n// Logs in.\nfunc f() {\n%s\n}",
    "javascript": "/** Logs in. */\nfunction f() {\n%s;\n}",
    "typescript": "/** Logs in. */\nfunction f() {\n%s;\n}",
    "php": "<?php\n/** Logs in. */\nfunction f() {\n%s;\n}",
    "ruby": "# Logs in.\ndef f\n%s\nend",
    "rust": "/// Logs in.\nfn f() {\n%s;\n}",
    "csharp": "class A {\n/// Logs in.\nvoid f() {\n%s;\n} }",
    "cpp": "/** Logs in. */\nvoid f() {\n%s;\n}",
    "kotlin": "/** Logs in. */\nfun f() {\n%s\n}",
}
TEXTS = [
    ("redis://:zebra@host", "redis://:REDACTED@host"),
    ("pg://ann%40corp:ze%40zebra@db.corp.io/x", "pg://ann%40corp:REDACTED@db.corp.io/x"),
    ("amqp://ann:a@zebra$/1@host", "amqp://ann:REDACTED@host"),
    ("root:zebra@tcp(db)/shop", "root:REDACTED@tcp(db)/shop"),
    ("jdbc:oracle:thin:scott/zebra@db", "jdbc:oracle:thin:scott/REDACTED@db"),
    ("jdbc:mysql://db/x?user=a&password=zebra&ssl=1", "jdbc:mysql://db/x?user=a&password=REDACTED&ssl=1"),
    ("Server=db;Password=a (zebra) b;Pooling=no", "Server=db;Password=REDACTED;Pooling=no"),
    ("Server=db;Pwd=zebra", "Server=db;Pwd=REDACTED"),
    ("https://host/?access_token=zebra77", "https://host/?access_token=REDACTED"),
    ("Basic YW5uOnplYnJh", "Basic REDACTED"),
    ("Bearer zebra.77", "Bearer REDACTED"),
    ("Authorization: Token zebras", "Authorization: Token REDACTED"),
    (f"django-insecure-{DJANGO_KEY}", "REDACTED"),
    (DJANGO_KEY, "REDACTED"),
    ("{'api_key': 'zebra'}", "{'api_key': 'REDACTED'}"),
    ("password: zebra7", "password: REDACTED"),
    ("<password>zebra</password>", "<password>REDACTED</password>"),
    ("IDENTIFIED BY 'zebra'", "IDENTIFIED BY 'REDACTED'"),
    ("ann.zebra+x@mail.corp.io", "REDACTED"),
    ("/home/zebra/notes", "/home/REDACTED/notes"),
    ("file:///Users/zebra", "file:///Users/REDACTED"),
    (r"C:\\Users\\Ann Zebra\\notes", r"C:\\Users\\REDACTED\\notes"),
]
BINDINGS = {
    "python": [
        'password = "zebra"',
        'self.db_pass = b"zebra"',
        'connect(token="zebra7")',
        'def g(secret: Optional[str] = "zebra"): pass',
        'x = {"api_key": "zebra"}',
        'x["Authorization"] = "Bearer zebra"',
        'return password != "a zebra runs"',
        'return "zebra" == user.password',
        'x = os.getenv("DB_PASSWORD", "zebra")',
        'password = given or "zebra"',
        'password = (  # Why not.\n"first"\n"zebra")',
        'password = f"zebra{year}"',
        'SECRET_KEY = """ze"bra\\\\zebra"""',
    ],
    "java": [
        'String dbPassword = "zebra"',
        'return password.equals("zebra")',
        'return "zebra".equals(password)',
        'settings.put("db.password", "zebra")',
        'source.setPassword("zebra")',
    ],
    "go": ["password := `zebra`", 'var secret string = "zebra"', 'x := A{Password: "zebra"}', 'pwd := []byte("zebra")'],
    "javascript": ["x = {authToken: 'zebra'}", "x = process.env.PASSWORD || `zebra`", 'x = <A password="zebra" />'],
    "typescript": ['const password: string | null = "zebra"', 'return x.secret === "zebra"'],
    "php": ["$password = 'zebra'", "$x = ['passwd' => \"zebra\"]", "$secret = <<<TEXT\nzebra\nTEXT"],
    "ruby": ["@password ||= 'zebra'", "g(password: %q(zebra))", "x = {:secret => 'zebra'}", "pwd = <<~A\n zebra\nA"],
    "rust": ['let password: &str = r#"zebra"#', 'let secret = String::from("zebra")'],
    "csharp": ['var password = @"zebra"', 'G(apiKey: "zebra")', 'var secret = $"zebra{x}"'],
    "cpp": ['char password[] = "zebra"', 'auto secret = R"x(zebra)x"', '#define PASSWORD "zebra"\ng()'],
    "kotlin": ['val password: String? = "zebra"', 'val x = mapOf("secret" to "zebra")', 'val pwd = "zebra${x}"'],
}


def assert_hidden(language, statement):
    row = outcomes(language, FUNCTIONS[language] % statement)["f"]
    assert "zebra" not in str(row).lower()
    assert "REDACTED" in row["code"]
    (again,) = read_table_row(Record(row["code"], "Logs in.", language=language_named(language).name))
    assert again.columns["code"] == row["code"]


@pytest.mark.parametrize(("text", "redacted"), TEXTS)
def test_a_secret_in_a_string_or_a_comment_reaches_no_column(text, redacted):
    assert redact(text) == redacted
    row = outcomes("python", f'def f():\n    r"""Uses {text} to log in."""\n    return "{text}"')["f"]
    assert row["code"] == f'def f():\n    return "{redacted}"'
    assert "zebra" not in str(row).lower()


@pytest.mark.parametrize("language", FUNCTIONS)
def test_strings_are_redacted_in_every_language(language):
    assert_hidden(language, 'g("redis://:zebra@host", "To:\\nzebra@corp.io", "a=1;Password=zebra")')


@pytest.mark.parametrize(("language", "statement"), [(key, each) for key in BINDINGS for each in BINDINGS[key]])
def test_a_literal_bound_to_a_secret_name_reaches_no_column(language, statement):
    assert_hidden(language, statement)


@pytest.mark.parametrize(
    ("language", "statement"),
    [
        ("javascript", "g(/password=zebra/g)"),
        ("ruby", "g(%q!password=zebra!)"),
        ("cpp", 'g(R"(password=zebra)")'),
        ("java", r'g("{\"password\": \"zebra\"}")'),
        ("python", 'g(f"{host}?password=zebra&user={user}")'),
    ],
)
def test_redaction_spares_delimiters(language, statement):
    assert_hidden(language, statement)


@pytest.mark.parametrize(
    "statement",
    [
        'token = "("',
        'return token == "function"',
        'key = "name"',
        'if not password: error = "Required"',
        'password = ""',
        'PASSWORD = "password"',
        'password_field = "login"',
        'bypass = "always"',
        'password = input("Your choice")',
        'password = "${PASSWORD}"',
        'fields = ("password", "email")',
        'x = {"Authorization": f"Bearer {token}"}',
        'x = "a?password=" + password + "&user=ann"',
        'x = "Password={0};Pwd=%s;"',
    ],
)
def test_ordinary_code_is_kept(statement):
    assert outcomes("python", FUNCTIONS["python"] % statement)["f"]["code"] == f"def f():\n    {statement}"


@pytest.mark.parametrize(
    "text",
    [
        "@param password the {@code password} of a user",
        ":param token: the next token",
        "Sends a Bearer token, or uses Basic authentication.",
        "connect(password=None, token=token)",
        "git@example.org:a/b.git, icon@2x.png, react@18.2.0",
        "http://host:8080/@ann and https://example.org/home/news",
    ],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize("unit", ["://a:", "a@", "a.", "pwd=", "token '", ";pwd=", "/home/", "bearer ", ":", "a"])
def test_long_repetitive_text_is_read_to_its_end(unit):
    text = unit * (100_000 // len(unit)) + " password # ann@corp.io"
    assert redact(text).endswith(" # REDACTED")


def test_a_secret_does_not_survive_in_a_corpus_s_own_tokens():
    record = Record("def f(): pass", "Mails ann@parcels.io now.", "Mails ann @ parcels . io now .", "python")
    (outcome,) = read_table_row(record)
    assert outcome.columns["reference"] == "mails redacted now ."
