"""Loads a pretrained network with `transformers`, and adds LoRA to it with `peft`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import peft
import torch
import transformers
from safetensors import SafetensorError
from torch import nn

from schemas.errors import SheError
from she_model.hardware import Hardware

_ONLY_DATA: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# LoRA's update is scaled by this, whatever its rank.
_LORA_SCALE = 2


class Pretrained(nn.Module):
    """Frozen weights, and perhaps an adapter. It never uses dropout, so training and search can share it as it is.

    The adapter is never merged: its changes can be as small as the rounding of a weight in bfloat16.
    """

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer: Any = transformer
        self.is_encoder_decoder: bool = transformer.config.is_encoder_decoder
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def cast_frozen_weights(self, hardware: Hardware) -> None:
        """Autocast would cast them again for every token. Many models overflow if they are stored in float16."""
        dtype = torch.bfloat16 if hardware.dtype == torch.bfloat16 else torch.float32
        for parameter in self.parameters():
            if not parameter.requires_grad:
                parameter.data = parameter.data.to(dtype)


def accepts(transformer: Any, argument: str) -> bool:
    return argument in inspect.signature(transformer.forward).parameters


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Shows no progress bar and no advice to the model's authors, and turns the library's refusals into one line."""
    had_progress_bar = transformers.logging.is_progress_bar_enabled()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise SheError(f"{name} needs code of its own, which SHE never runs. Name another model.") from error
        cause = str(error).strip().partition("\n")[0]
        raise SheError(f"Cannot load {name}: {cause} Name a whole encoder-decoder or decoder-only model.") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        if had_progress_bar:
            transformers.logging.enable_progress_bar()


def load_tokenizer(name: str, folder: Path) -> Any:
    with _loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_ONLY_DATA)
    if not tokenizer.is_fast or tokenizer.eos_token_id is None:
        raise SheError(f"{name} has no tokenizer.json with a token that ends a text. Name a model that writes text.")
    return tokenizer


def _made_contiguous(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    """Given a slice of the positions, the output layer would copy its frozen matrix once for each row."""
    return tuple(tensor.contiguous() for tensor in inputs)


def load_network(name: str, folder: Path, lora_rank: int) -> Pretrained:
    """A new adapter changes nothing until it is trained. With a rank of 0 there is none."""
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(folder, **_ONLY_DATA)
        loader = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        transformer, outcome = loader.from_pretrained(
            folder,
            config=config,
            use_safetensors=True,
            output_loading_info=True,
            # The model's own configuration could name kernels on the Hub for these.
            attn_implementation=None,
            experts_implementation=None,
            **_ONLY_DATA,
        )
    if outcome["missing_keys"]:
        raise SheError(f"{name} lacks weights that writing text needs. Name an encoder-decoder or decoder-only model.")
    if not accepts(transformer, "cache"):
        raise SheError(f"{name} keeps no cache of keys and values, which SHE's search needs. Name another model.")

    transformer.requires_grad_(False)
    transformer.get_output_embeddings().register_forward_pre_hook(_made_contiguous)
    if lora_rank:
        # GPT-2 and its kin store their matrices transposed.
        is_transposed = any(isinstance(module, transformers.Conv1D) for module in transformer.modules())
        lora = peft.LoraConfig(
            r=lora_rank, lora_alpha=_LORA_SCALE * lora_rank, target_modules="all-linear", fan_in_fan_out=is_transposed
        )
        transformer = peft.get_peft_model(transformer, lora).get_base_model()
        for module in transformer.modules():
            if isinstance(module, peft.tuners.lora.LoraLayer):
                module.cast_input_dtype_enabled = False  # Autocast would only cast each input back.
    return Pretrained(transformer)
