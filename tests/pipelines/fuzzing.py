"""Seeded mutation of samples. `SHE_FUZZ_SECONDS=600` runs each fuzzer for that long, instead of for a few cases."""

import itertools
import os
import random
import signal
import time
import traceback

from pipelines.languages import grammars
from pipelines.rejection import Reason, Rejected

SECONDS = float(os.environ.get("SHE_FUZZ_SECONDS", 0))
# Processor time, far above what any sample needs. It finds patterns that backtrack without end.
_HANG_SECONDS = 5
_PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r\x0b\x0c\x1a \"'#$%&()*+,-./:;<=>?@[\\]`{|}\x85\xa0\xe9\xff"),
    *(text.encode() for text in ("\r\n", "\\\n", "\ufeff", "\u2028", "\u0085", "é", "和。", "İ", "😀", "\ue000")),
    *b"\"\"\" ''' /* */ /** // /// <!-- --> {@code {@link <p> <summary> &# &#99999999999;".split(),
    *rb"\u \ud800 =begin =end".split(),
    *b"<?php ?> @param :param null true [] {} -1 1e999 NaN 99999999999999999999 DCNL DCSP .. call-seq: ://".split(),
    *(f"# coding: {name}\n".encode() for name in ("latin-1", "utf-7", "utf-16", "cp037", "shift_jis", "hex", "idna")),
]


def mutated(sample, others, draw):
    data = bytearray(sample)
    for _ in range(draw.choice([1, 1, 2, 4, 12])):
        start = draw.choice([0, *(draw.randint(0, len(data)) for _ in range(15))])
        end, other = start + draw.choice([1, 3, 20, 200]), draw.choice(others)
        match draw.randrange(7):
            case 0:
                del data[start:end]
            case 1:
                data[start : start + 1] = draw.randbytes(1)
            case 2:
                data[start:start] = other[(at := draw.randint(0, len(other))) : at + draw.choice([5, 40, 200])]
            case 3:
                data[start:start] = data[start:end][:20] * draw.choice([1, 2, 30])
            case 4:
                data[start:start] = draw.choice(_PIECES) * draw.choice([2, 3, 40, 1500])
            case _:
                data[start:start] = draw.choice(_PIECES)
    return bytes(data)


def fuzz(check, cases):
    """Calls `check` with a generator for each seed, and returns what it gave."""

    def hang(_, frame):
        # A slow grammar is the guard's business, and it would do this.
        if frame.f_code.co_filename == grammars.__file__:
            raise Rejected(Reason.PARSER_FAILED)
        assert next(ticks) < _HANG_SECONDS, "It hangs."

    deadline, results, usual = time.monotonic() + SECONDS, [], signal.signal(signal.SIGPROF, hang)
    failures = {}
    try:
        for seed in itertools.takewhile(lambda n: n < cases or time.monotonic() < deadline, itertools.count()):
            ticks = itertools.count(1)
            signal.setitimer(signal.ITIMER_PROF, 1, 1)
            try:
                results.append(check(random.Random(seed)))
            except Exception as error:
                error.add_note(f"Seed {seed}")
                place = traceback.extract_tb(error.__traceback__)[-1]
                failures.setdefault((type(error), place.filename, place.lineno), error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)
    print(f"{len(results):,} cases, {sum(map(bool, results)):,} of them accepted")
    if failures:
        raise ExceptionGroup("One failure of each kind", list(failures.values()))
    return results
