#pragma once

#include <string_view>

/// What an exported model.py needs for recurrent layers.
namespace trainctl::recurrent_python {

inline constexpr std::string_view classes = R"(

class Masked:
    """A layer that skips padding. `Model` hands it the mask."""

    attention_mask: Tensor | None = None


class MaskedMean(Masked, nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        if self.attention_mask is None:
            return x.mean(1)
        is_token = self.attention_mask[..., None]
        return (x * is_token).sum(1) / is_token.sum(1).clamp(min=1)


class Recurrent(Masked):
    def __init__(self, inputs: int, hidden: int, gives_final_state: bool = False, **options) -> None:
        super().__init__(inputs, hidden, batch_first=True, **options)
        self.gives_final_state = gives_final_state

    def forward(self, x: Tensor) -> Tensor:
        mask = self.attention_mask
        if mask is None:
            outputs, state = super().forward(x)
            return self.final(state) if self.gives_final_state else outputs
        tokens_first = (~mask).argsort(dim=1, stable=True)[..., None]
        lengths = mask.sum(1).clamp(min=1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(x.take_along_dim(tokens_first, 1), lengths, True, False)
        outputs, state = super().forward(packed)
        if self.gives_final_state:
            return self.final(state) * mask.any(1, keepdim=True)
        outputs, _ = nn.utils.rnn.pad_packed_sequence(outputs, True, total_length=x.shape[1])
        return outputs.take_along_dim(tokens_first.argsort(1), 1) * mask[..., None]

    def final(self, state: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        h_n = state[0] if isinstance(state, tuple) else state
        return h_n[-1 - self.bidirectional :].transpose(0, 1).flatten(1)


class LSTM(Recurrent, nn.LSTM):
    pass


class GRU(Recurrent, nn.GRU):
    pass
)";

/// The last method of `Model`.
inline constexpr std::string_view call_with_mask = R"(
    def __call__(self, x: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Padded text needs `attention_mask`: 1 for a token and 0 for padding."""
        for layer in self.modules():
            if isinstance(layer, Masked):
                layer.attention_mask = None if attention_mask is None else attention_mask.bool()
            elif isinstance(layer, nn.MultiheadAttention) and attention_mask is not None and not attention_mask.all():
                raise ValueError("this model's attention takes no mask; pass texts one at a time, without padding")
        return super().__call__(x)
)";

}  // namespace trainctl::recurrent_python
