"""Paper 2.5: the hybrid encoder. P = Transformer(X), Q = SGAT(P), U = Transformer(P + Q)."""

from torch import Tensor, nn

from schemas.settings import ModelSettings
from she_model.data.batches import Batch
from she_model.network.layers import Attention, FeedForward, Residual, final_norm
from she_model.network.sgat import SGAT


class EncoderLayer(nn.Module):
    """Self-attention, and then a feed-forward block."""

    def __init__(self, settings: ModelSettings, attention_type: type[Attention] = Attention) -> None:
        super().__init__()
        self.attention = attention_type(settings)
        self.around_attention = Residual(settings)
        self.feed_forward = FeedForward(settings)
        self.around_feed_forward = Residual(settings)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """(B, L, W) to (B, L, W). `bias` broadcasts to the (B, H, L, L) scores."""

        def attend(nodes: Tensor) -> Tensor:
            queries, keys, values = self.attention.split_heads(self.attention.project(nodes))
            mixed = self.attention.attend(queries, keys, values, bias)
            output: Tensor = self.attention.output(mixed)
            return output

        x = self.around_attention(x, attend)
        output: Tensor = self.around_feed_forward(x, self.feed_forward)
        return output


class HybridEncoder(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.sequence = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.sequence_layers))
        self.graph = nn.ModuleList(SGAT(settings) for _ in range(settings.graph_layers))
        self.before_graph = nn.ModuleList(final_norm(settings) for _ in range(settings.graph_layers))
        self.aggregation = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.aggregation_layers))
        self.norm = final_norm(settings)

    def forward(self, x: Tensor, batch: Batch, padding: Tensor) -> Tensor:
        """(B, L, W) to (B, L, W). `padding` is a bias of shape (B, 1, 1, L)."""
        for layer in self.sequence:
            x = layer(x, padding)
        for norm, sgat in zip(self.before_graph, self.graph, strict=True):
            x = x + sgat(norm(x), batch)
        for layer in self.aggregation:
            x = layer(x, padding)
        output: Tensor = self.norm(x)
        return output
