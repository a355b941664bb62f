"""The names of an index's files. They are apart from the index, so that naming them loads no SciPy."""

WORDS_FILE = "index-words.parquet"
FUNCTIONS_FILE = "index-functions.parquet"
INDEX_FILES = (WORDS_FILE, FUNCTIONS_FILE)
