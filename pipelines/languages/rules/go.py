"""Go. A method inherits no documentation, and tests live only in their own files."""

import re

from pipelines.languages.rules.base import Rules


class GoRules(Rules):
    # cart_test.go
    test_file_name = re.compile(r".*_test\.go")
