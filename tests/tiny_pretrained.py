"""Tiny pretrained models with random weights, and a tokenizer that is trained here."""

import tokenizers
import torch
import transformers

from tests.support import python_function

_CHAT = "{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<turn>assistant\n"


def _tokenizer():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<pad>", "</s>", "<turn>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(map(python_function, range(40)), trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>", pad_token="<pad>")


def save_pretrained(folder, kind):
    """`llama` has a chat template, `gpt2` has none and learns its positions, and `t5` is an encoder-decoder."""
    tokenizer = _tokenizer()
    shared = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
    torch.manual_seed(0)
    if kind == "t5":
        sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
        model = transformers.T5ForConditionalGeneration(
            transformers.T5Config(**shared, **sizes, decoder_start_token_id=0)
        )
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.3}
        if kind == "llama":
            tokenizer.chat_template = _CHAT
            sizes["intermediate_size"] = 32
        config = transformers.AutoConfig.for_model(kind, **shared, **sizes)
        model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
