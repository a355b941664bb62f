"""What a pretrained model reads and learns, as tokens."""

import math
from datetime import date
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tokenizers import Tokenizer

from she_model.model import Inputs, Limit

PROMPT = "prompt_tokens"

_ROLE = "You document code."
_INSTRUCTION = "\n\nDescribe what this function does in one short sentence."
_CUE = "\nSummary:"
_GAP = "\n...\n"
# Stands for the function while the text around it is worked out.
_PLACEHOLDER = "FUNCTION_GOES_HERE"
# Some chat templates tell the date, which must not change what a resumed run reads.
_FIXED_DATE = date(2025, 1, 1)
# Of a function that is cut. Its start has the signature, and its end what it returns.
_START_SHARE = 0.7
_CLASS_TOKENS = 24
_TOKENS_PER_WORD = 1.5


def summary_tokens(max_words: int) -> int:
    """The most tokens of a summary, with the one that ends it."""
    return math.ceil(_TOKENS_PER_WORD * max_words) + 1


def _chat(tokenizer: Any) -> str:
    def rendered(*messages: dict[str, str]) -> str:
        text: str = tokenizer.apply_chat_template(
            list(messages),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            strftime_now=_FIXED_DATE.strftime,
        )
        return text

    request = {"role": "user", "content": _PLACEHOLDER + _INSTRUCTION}
    try:
        # It replaces the model's own system message, which is often longer than a function.
        return rendered({"role": "system", "content": _ROLE}, request)
    except jinja2.TemplateError:  # This is how a template says that it has no system role.
        return rendered(request)


def _special_tokens_around_text(tokenizer: Any) -> tuple[list[int], list[int]]:
    encoded = tokenizer("a", return_special_tokens_mask=True)
    is_text = np.flatnonzero(np.logical_not(encoded["special_tokens_mask"]))
    return encoded["input_ids"][: is_text[0]], encoded["input_ids"][is_text[-1] + 1 :]


class Prompts(Inputs):
    """A prompt is the class's name and the code, in the model's chat template if it has one. Threads may share it."""

    target = "summary"
    columns = ("code", "class_name")

    def __init__(self, tokenizer: Any, is_encoder_decoder: bool, max_tokens: int) -> None:
        self.max_tokens = max_tokens
        self.end_token: int = tokenizer.eos_token_id
        self._tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

        opening, closing = _special_tokens_around_text(tokenizer)
        self._summary_opening = opening if is_encoder_decoder else []
        self._space_before_summary = ""
        if is_encoder_decoder:
            self._before = opening
            self._after = self._encode(_INSTRUCTION) + closing
        elif tokenizer.chat_template:
            before, _, after = _chat(tokenizer).partition(_PLACEHOLDER)
            self._before = self._encode(before)
            self._after = self._encode(after)
        else:
            self._before = opening
            self._after = self._encode(_INSTRUCTION + _CUE)
            self._space_before_summary = " "
        # From here on it reads users' text, in which `</s>` or `<|im_end|>` is only text.
        self._tokenizer.encode_special_tokens = True
        self._gap = self._encode(_GAP)

    def _encode(self, text: str) -> list[int]:
        tokens: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return tokens

    def _encode_code(self, code: str) -> list[int]:
        """A line break and the spaces after it are usually one token, while tabs may cost a token each."""
        return self._encode(code.replace("\r\n", "\n").expandtabs(4))

    def decode(self, tokens: list[int]) -> str:
        """Without special tokens."""
        text: str = self._tokenizer.decode(tokens)
        return text

    @property
    def longest(self) -> int:
        """The most tokens that a prompt can have."""
        return len(self._before) + _CLASS_TOKENS + self.max_tokens + len(self._gap) + len(self._after)

    def _prompt(self, class_name: str, code: str) -> list[int]:
        heading = self._encode(f"In class {class_name}:\n")[:_CLASS_TOKENS] if class_name else []
        tokens = self._encode_code(code)
        if len(tokens) > self.max_tokens:
            from_start = int(_START_SHARE * self.max_tokens)
            from_end = self.max_tokens - from_start
            tokens = tokens[:from_start] + self._gap + tokens[-from_end:]
        return self._before + heading + tokens + self._after

    def answer(self, summary: str, max_words: int) -> list[int]:
        """The tokens to learn. A summary that is cut loses its end, so that it teaches no stop in mid-sentence."""
        tokens = [*self._summary_opening, *self._encode(self._space_before_summary + summary), self.end_token]
        return tokens[: summary_tokens(max_words)]

    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        prompts = list(map(self._prompt, rows["class_name"].to_pylist(), rows["code"].to_pylist()))
        return rows.append_column(PROMPT, pa.array(prompts, pa.list_(pa.int32())))

    def lengths(self, rows: pa.RecordBatch) -> NDArray[np.integer]:
        lengths: NDArray[np.integer] = pc.list_value_length(rows[PROMPT]).to_numpy()
        return lengths

    def limit(self) -> Limit:
        def is_exceeded(rows: pa.RecordBatch) -> NDArray[np.bool_]:
            return np.array([len(self._encode_code(code)) > self.max_tokens for code in rows["code"].to_pylist()])

        return Limit(self.max_tokens, "tokens", ["code"], is_exceeded)


def padded(sequences: list[list[int]], value: int, *, on_left: bool = False) -> NDArray[np.int64]:
    """The sequences as the rows of one matrix."""
    width = max(map(len, sequences))
    matrix = np.full((len(sequences), width), value, np.int64)
    for row, sequence in zip(matrix, sequences, strict=True):
        start = width - len(sequence) if on_left else 0
        row[start : start + len(sequence)] = sequence
    return matrix


def attention_mask(sequences: list[list[int]], *, on_left: bool = False) -> NDArray[np.int64]:
    """1 where `padded` has a token, and 0 where it has padding."""
    return padded([[1] * len(sequence) for sequence in sequences], 0, on_left=on_left)
