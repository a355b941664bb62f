"""The Transformer of Ahmad et al. 2020: relative positions in the encoder, and copy attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from schemas.settings import ModelSettings
from she_model.batches import Batch
from she_model.network.dropout import dropout
from she_model.network.encoder import EncoderLayer
from she_model.network.layers import Attention, closing_norm
from she_model.network.she import SHE

MAX_DISTANCE = 32


class RelativeAttention(Attention):
    """Shaw et al. 2018: each clipped distance, with its direction, has a vector for keys and one for values.

    A query meets the vectors of all 2 L distances in one product. Reading its rows with a stride of 2 L - 1 then lines
    the distances up with the keys.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.distances = nn.Parameter(
            torch.randn(2, 2 * MAX_DISTANCE + 1, settings.head_size) / settings.head_size**0.5
        )

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        length = queries.shape[2]
        distances = torch.arange(1 - length, length + 1, device=queries.device).clamp(-MAX_DISTANCE, MAX_DISTANCE)
        for_keys, for_values = self.distances.to(queries.dtype)[:, distances + MAX_DISTANCE]
        queries = (queries * self.head_size**-0.5).contiguous()
        relative = (queries @ for_keys.T).flatten(2)[..., length - 1 : -1].unflatten(2, (length, -1))[..., :length]
        scores = queries @ keys.mT + relative + bias
        weights = dropout(
            scores.softmax(-1, torch.promote_types(scores.dtype, torch.float32)).to(scores.dtype), self.rate
        )
        by_distance = functional.pad(functional.pad(weights, (0, length - 1)).flatten(2), (length - 1, 1))
        mixed: Tensor = weights @ values + by_distance.unflatten(2, (length, -1)) @ for_values
        return mixed.transpose(1, 2).flatten(2)


class RelativeEncoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(settings, RelativeAttention) for _ in range(settings.sequence_layers))
        self.norm = closing_norm(settings)

    def forward(self, x: Tensor, batch: Batch, padding: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, padding)
        output: Tensor = self.norm(x)
        return output


class Transformer(SHE):
    encoder_type: type[nn.Module] = RelativeEncoder
    has_absolute_positions = False
