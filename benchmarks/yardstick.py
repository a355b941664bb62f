#!/usr/bin/env python3
"""Fixed baselines for the speed goals. Each prints one JSON line with `per_second` and its `unit`.

    yardstick.py parse             tree-sitter parse plus one bare cursor walk: the floor for preprocessing
    yardstick.py train [--bf16]    torch.nn.Transformer at the paper's size, length-sorted batches of 32
    yardstick.py decode [--bf16]   Hugging Face `generate` at the paper's size, beam 5, 18 words each

`train` and `decode` use the first 640 methods of the TL-CodeSum validation split; `parse` uses all 8,714.
Run a yardstick in the same command as the code that you compare with it, and report the ratio.
"""

import argparse
import json
import os
import re
import time
from pathlib import Path

SAMPLE, BATCH, VOCAB, WIDTH, LAYERS, HEADS, WORDS = 640, 32, 16_000, 512, 6, 8, 18
SUBTOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\w\s]+")


def column(suffix: str) -> list[str]:
    lines = (DATA / f"valid.token.{suffix}").read_text(encoding="utf-8").splitlines()
    return [line.split("\t", 1)[1] for line in lines]


def batch_shapes() -> list[tuple[int, int]]:
    """(source length, target length) of each padded batch, after sorting the sample by length."""
    pairs = zip(column("code")[:SAMPLE], column("nl"))
    rows = sorted((min(len(SUBTOKEN.findall(c)), 400), min(len(s.split()), 50) + 1) for c, s in pairs)
    batches = [rows[i : i + BATCH] for i in range(0, SAMPLE, BATCH)]
    return [(max(n for n, _ in b), max(m for _, m in b)) for b in batches]


def parse(_: bool) -> float:
    import tree_sitter
    import tree_sitter_java

    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_java.language()))
    sources = [f"class A {{ {code} }}".encode() for code in column("code")]
    start = time.perf_counter()
    for source in sources:
        cursor, more = parser.parse(source).walk(), True
        while more:
            _ = cursor.node.kind_id
            if not cursor.goto_first_child():
                while more and not cursor.goto_next_sibling():
                    more = cursor.goto_parent()
    return len(sources) / (time.perf_counter() - start)


def train(bf16: bool) -> float:
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    embed, head = nn.Embedding(VOCAB, WIDTH), nn.Linear(WIDTH, VOCAB)
    body = nn.Transformer(WIDTH, HEADS, LAYERS, LAYERS, 4 * WIDTH, dropout=0.2, batch_first=True)
    model = nn.ModuleList([embed, body, head]).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 5e-5)

    def step(n: int, m: int) -> None:
        source, target = (torch.randint(VOCAB, (BATCH, k), device=device) for k in (n, m))
        causal = nn.Transformer.generate_square_subsequent_mask(m, device=device)
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            logits = head(body(embed(source), embed(target), tgt_mask=causal, tgt_is_causal=True))
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    shapes = batch_shapes()
    step(*shapes[0])
    start = time.perf_counter()
    for shape in shapes:
        step(*shape)
    return SAMPLE / (time.perf_counter() - start)


def decode(bf16: bool) -> float:
    import torch
    from transformers import BartConfig, BartForConditionalGeneration

    device = "cuda" if torch.cuda.is_available() else "cpu"
    sizes = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 4 * WIDTH}
    both_sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    model = BartForConditionalGeneration(BartConfig(vocab_size=VOCAB, d_model=WIDTH, **both_sides))
    model.eval().to(device, torch.bfloat16 if bf16 else torch.float32)

    def step(n: int) -> None:
        source = torch.randint(4, VOCAB, (BATCH, n), device=device)
        model.generate(source, num_beams=5, min_new_tokens=WORDS, max_new_tokens=WORDS).cpu()

    lengths = [n for n, _ in batch_shapes()]
    step(lengths[0])
    start = time.perf_counter()
    for n in lengths:
        step(n)
    return SAMPLE * WORDS / (time.perf_counter() - start)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (parse, train, decode)}
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("job", choices=jobs)
    cli.add_argument("--bf16", action="store_true")
    cli.add_argument("--data", type=Path, default=os.environ.get("SHE_DATA"), required="SHE_DATA" not in os.environ)
    args = cli.parse_args()
    DATA = args.data / "tl-codesum/valid"
    rate, unit = round(jobs[args.job](args.bf16), 2), "words" if args.job == "decode" else "functions"
    print(json.dumps({"job": args.job, "bf16": args.bf16, "per_second": rate, "unit": unit}))
