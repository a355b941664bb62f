"""The Transformer of Ahmad et al. 2020: relative positions in the encoder, and copy attention."""

import torch
from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.data.batches import Batch
from she_model.network.cpu_attention import cpu_attention
from she_model.network.distances import FOR_KEYS, FOR_VALUES, MAX_DISTANCE, by_distance, by_key
from she_model.network.dropout import dropout
from she_model.network.encoder import EncoderLayer
from she_model.network.layers import Attention, final_norm
from she_model.network.precision import float32_or_wider
from she_model.network.she import SHE


def relative_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, rate: float, distances: Tensor
) -> Tensor:
    """The same as `cpu_attention` with distances, in plain operations for any device."""
    queries = queries * queries.shape[-1] ** -0.5
    scores = queries @ keys.mT + by_key(queries @ distances[FOR_KEYS].T) + bias
    weights = scores.softmax(-1, float32_or_wider(scores)).to(scores.dtype)
    weights = dropout(weights, rate)
    return weights @ values + by_distance(weights) @ distances[FOR_VALUES]


class RelativeAttention(Attention):
    """Shaw et al. 2018: each clipped distance, with its direction, has a vector for keys and one for values."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        vectors = torch.randn(2, 2 * MAX_DISTANCE + 1, settings.head_size)
        self.distances = nn.Parameter(vectors / settings.head_size**0.5)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        attention = cpu_attention if queries.device.type == "cpu" else relative_attention
        mixed = attention(queries, keys, values, bias, self.rate, self.distances.to(queries.dtype))
        return mixed.transpose(1, 2).flatten(2)


class RelativeEncoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(settings, RelativeAttention) for _ in range(settings.sequence_layers))
        self.norm = final_norm(settings)

    def forward(self, x: Tensor, batch: Batch, padding: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, padding)
        output: Tensor = self.norm(x)
        return output


class Transformer(SHE):
    encoder_type: type[nn.Module] = RelativeEncoder
    has_absolute_positions = False
