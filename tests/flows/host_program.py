"""A program that describes code on several threads, and checks that nothing of its own has changed."""

import ctypes
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from flows.describing.describer import Describer
from she_model.families import word_search
from she_model.inference import prediction
from tests.support import python_function


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def maps_large_blocks():
    """By default, glibc takes a large block straight from the kernel, and marks it so in the word before it."""
    if platform.libc_ver()[0] != "glibc":
        return None
    block = ctypes.create_string_buffer(2**26)
    return bool(ctypes.c_size_t.from_address(ctypes.addressof(block) - 8).value & 2)


def process_state():
    return {
        "random": torch.get_rng_state().tolist(),
        "environment": dict(os.environ),
        "threads": torch.get_num_threads(),
        "threads of a new thread": on_a_new_thread(torch.get_num_threads),
        "allocator": maps_large_blocks(),
        "cuDNN": torch.backends.cuda.cudnn_sdp_enabled(),
    }


def require_unchanged():
    changed = [key for key, value in process_state().items() if value != before[key]]
    assert not changed, changed


def watched_search(*arguments):
    assert on_a_new_thread(torch.get_num_threads) == 2, "A search changed the thread count of the process."
    threads_of_searches.add(torch.get_num_threads())
    return beam_search(*arguments)


torch.set_num_threads(2)
torch.manual_seed(7)
before = process_state()
threads_of_searches = set()
beam_search = word_search.beam_search
word_search.beam_search = watched_search
prediction._ROWS_AND_NODES["cpu"] = (2, 0)

describer = Describer.load(sys.argv[1], settings={"hardware.device": "cpu"})
require_unchanged()
texts = ["".join(map(python_function, range(start, start + 4))) for start in range(0, 24, 4)]
in_turn = [describer.describe(text, "python") for text in texts]
with ThreadPoolExecutor(3) as threads:
    assert list(threads.map(lambda text: describer.describe(text, "python"), texts)) == in_turn
assert threads_of_searches == {1}, "The two cores were not shared out among the batches."
require_unchanged()
