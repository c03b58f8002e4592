#include "nn/passes/python_module.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "nn/graph.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/recurrent_python.h"

namespace trainctl {

namespace {

struct Helper {
  std::string_view name;
  std::string_view body;
};

/// The layers that PyTorch has no module for.
constexpr auto helpers = std::to_array<Helper>({
    {"Add", R"((nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b
)"},
    {"Blur", R"((nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        taps = x.new_tensor([0.25, 0.5, 0.25])
        return torch.conv2d(x, taps.outer(taps).repeat(x.shape[1], 1, 1, 1), None, self.stride, 1, 1, x.shape[1])
)"},
    {"ColumnEmbedding", R"((nn.Module):
    """A column with codes is a category. Any other has a row for its scaled value, and rows over its rank's bins."""

    def __init__(self, codes: list[int], width: int, bins: list[int]) -> None:
        super().__init__()
        self.bins = bins
        rows = torch.tensor([count or 1 + sum(bins) + len(bins) for count in codes])
        self.weight = nn.Parameter(torch.zeros(int(rows.sum()), width))
        self.center = nn.Buffer(torch.zeros(len(codes)))
        self.scale = nn.Buffer(torch.ones(len(codes)))
        self.knots = nn.Buffer(torch.zeros(len(codes), max(bins, default=1) + 1))
        self.ranks = nn.Buffer(torch.zeros_like(self.knots))
        self.gains = nn.Buffer(torch.ones(len(codes), 1 + len(bins)))
        self.codes = nn.Buffer(torch.tensor(codes), persistent=False)
        self.first_rows = nn.Buffer(rows.cumsum(0) - rows, persistent=False)

    def rank_of(self, x: Tensor) -> Tensor:
        x = x.T
        # ONNX has no searchsorted.
        above = (self.knots[:, None] <= x[..., None]).sum(-1).clamp(1, self.knots.shape[1] - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        beyond = ((x - low) / (high - low).clamp(min=1e-30)).clamp(0, 1)
        return self.ranks.gather(1, above - 1).lerp(self.ranks.gather(1, above), beyond).T

    def share_of(self, rows: Tensor, share: Tensor) -> Tensor:
        return self.weight[self.first_rows + rows] * share[..., None]

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        is_number = self.codes == 0
        scaled = ((x - self.center) / self.scale).clamp(-1e4, 1e4)
        factor = torch.where(is_number, scaled / (1 + (scaled / 3) ** 2).sqrt(), 1)
        out = self.share_of(x.long().minimum(self.codes - 1).clamp(min=0), factor * self.gains[:, 0])
        rank = self.rank_of(x)
        first = 1
        for level, count in enumerate(self.bins, 1):
            below = (rank * count).long().clamp(0, count - 1)
            beyond = rank * count - below
            gain = self.gains[:, level] * is_number
            out = out + self.share_of((first + below) * is_number, gain * (1 - beyond))
            out = out + self.share_of((first + below + 1) * is_number, gain * beyond)
            first += count + 1
        return out.flatten(1)
)"},
    {"Concat", R"((nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, *parts: Tensor) -> Tensor:
        return torch.cat(parts, self.dim)
)"},
    {"CropTo", R"((nn.Module):
    def forward(self, x: Tensor, other: Tensor) -> Tensor:
        return x[:, :, : other.shape[2], : other.shape[3]]
)"},
    {"DropPath", R"((nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x.new_ones(len(x), *[1] * (x.dim() - 1)))
)"},
    {"EnsembleInput", R"((nn.Module):
    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, width))

    def forward(self, x: Tensor) -> Tensor:
        return (self.weight[:, None] * x).flatten(0, 1)
)"},
    {"EnsembleOutput", R"((nn.Linear):
    """In training it gives every member's rows, one member after another. In evaluation it gives their mean."""

    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__(inputs, members * outputs)
        self.members = members

    def forward(self, x: Tensor) -> Tensor:
        x, weight, bias = (part.unflatten(0, (self.members, -1)) for part in (x, self.weight, self.bias))
        out = x @ weight.mT + bias[:, None]
        return out.flatten(0, 1) if self.training else out.mean(0)
)"},
    {"GlobalResponseNorm", R"((nn.Module):
    def __init__(self, channels: int, channels_last: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.dim = 3 if channels_last else 1

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(self.dim, 3)
        norms = torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True)
        responses = norms / (norms.mean(3, keepdim=True) + 1e-6)
        return (x * (responses * self.weight + 1) + self.bias).movedim(3, self.dim)
)"},
    {"LayerNorm2d", R"((nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, 3)).movedim(3, 1)
)"},
    {"Mean", R"((nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(self.dims)
)"},
    {"Multiply", R"((nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a * b
)"},
    {"Permute", R"((nn.Module):
    def __init__(self, *dims: int) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)
)"},
    {"Positions", R"((nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(length, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight
)"},
    {"PriorRows", R"((nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).reshape(len(x), -1, self.length)
)"},
    {"ResizeTo", R"((nn.Module):
    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = mode

    def forward(self, x: Tensor, other: Tensor) -> Tensor:
        return nn.functional.interpolate(x, other.shape[2:], mode=self.mode)
)"},
    {"SamePadding", R"((nn.Module):
    def __init__(self, kernel: int, stride: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (max(self.kernel - 1 - (side - 1) % self.stride, 0) for side in x.shape[2:])
        return nn.functional.pad(x, (columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2))
)"},
    {"SelfAttention", R"((nn.MultiheadAttention):
    def __init__(self, width: int, heads: int, dropout: float, causal: bool) -> None:
        super().__init__(width, heads, dropout, batch_first=True)
        self.causal = causal

    def forward(self, x: Tensor) -> Tensor:
        later = x.new_ones(x.shape[1], x.shape[1]).triu(1).bool() if self.causal else None
        return super().forward(x, x, x, need_weights=False, attn_mask=later)[0]
)"},
    {"ToFloat", R"((nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.float()
)"},
    {"Transpose", R"((nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)
)"},
});

/// Its tensor has the step's own name, so in Python it is a parameter of the graph and no module.
bool is_layer_scale(const Graph::Step& step) { return dynamic_cast<const LayerScale*>(step.layer.get()) != nullptr; }

bool is_chain(const Graph& graph) {
  const std::vector<std::string>* last = &graph.inputs;
  for (const Graph::Step& step : graph.steps) {
    if (step.inputs != *last || step.inputs.size() != 1 || is_layer_scale(step)) return false;
    last = &step.outputs;
  }
  return *last == graph.outputs && last->size() == 1;
}

bool is_known_to_python(const Layer& layer) {
  if (dynamic_cast<const Graph*>(&layer) == nullptr) return !layer.python().empty();
  return std::ranges::all_of(layer.children(), [](const Child& child) { return is_known_to_python(*child.layer); });
}

bool starts_with_digit(const std::string& name) { return name.find_first_of("0123456789") == 0; }

/// Each has `annotation` after it.
std::string variables(std::vector<std::string> edges, std::string_view annotation = "") {
  for (std::string& edge : edges) edge = cat(starts_with_digit(edge) ? "x" : "", edge, '_', annotation);
  return join(edges, ", ");
}

std::string result_type(const Graph& graph) {
  const std::string tensors = join(std::vector<std::string>(graph.outputs.size(), "Tensor"), ", ");
  return graph.outputs.size() == 1 ? tensors : cat("tuple[", tensors, ']');
}

std::string call_of(const Graph::Step& step) {
  if (is_layer_scale(step)) return cat(variables(step.inputs), " * self.", step.name, "[:, None, None]");
  const std::string module =
      starts_with_digit(step.name) ? cat("get_submodule(", in_quotes(step.name), ')') : step.name;
  return cat("self.", module, '(', variables(step.inputs), ')');
}

/// Writes a class for each different graph, inner ones first.
class ModuleWriter {
 public:
  std::string source(const Graph& root) {
    const std::string model = "\n\nclass Model" + body_of(root);
    std::string classes;
    for (std::size_t i = 0; i < blocks_.size(); ++i) classes += cat("\n\nclass Block", i + 1, blocks_[i]);
    classes += model;
    std::string text = R"("""The network that trainctl trained. To use it:

    model = Model().eval()
    model.load_state_dict(safetensors.torch.load_file("model.safetensors"))
"""

import torch
from torch import Tensor, nn
)";
    for (const auto& [name, body] : helpers) {
      if (classes.find(cat(' ', name, '(')) != std::string::npos) text += cat("\n\nclass ", name, body);
    }
    if (classes.find(" LSTM(") != std::string::npos || classes.find(" GRU(") != std::string::npos) {
      return cat(text, recurrent_python::classes, classes, recurrent_python::call_with_mask);
    }
    return text + classes;
  }

 private:
  std::string expression(const Layer& layer) {
    const auto* graph = dynamic_cast<const Graph*>(&layer);
    if (graph == nullptr) return layer.python();
    const std::string body = body_of(*graph);
    auto known = std::ranges::find(blocks_, body);
    if (known == blocks_.end()) known = blocks_.insert(known, body);
    return cat("Block", known - blocks_.begin() + 1, "()");
  }

  std::string body_of(const Graph& graph) {
    std::string text = cat(is_chain(graph) ? "(nn.Sequential)" : "(nn.Module)",
                           ":\n    def __init__(self) -> None:\n        super().__init__()\n");
    for (const Graph::Step& step : graph.steps) {
      text += cat("        self.", is_layer_scale(step) ? "register_parameter(" : "add_module(", in_quotes(step.name),
                  ", ", expression(*step.layer), ")\n");
    }
    if (is_chain(graph)) return text;
    text += cat("\n    def forward(self, ", variables(graph.inputs, ": Tensor"), ") -> ", result_type(graph), ":\n");
    for (const Graph::Step& step : graph.steps) {
      text += cat("        ", variables(step.outputs), " = ", call_of(step), '\n');
    }
    return cat(text, "        return ", variables(graph.outputs), '\n');
  }

  std::vector<std::string> blocks_;
};

}  // namespace

std::string python_module(const Layer& root) {
  const auto* graph = dynamic_cast<const Graph*>(&root);
  return graph != nullptr && is_known_to_python(root) ? ModuleWriter().source(*graph) : "";
}

}  // namespace trainctl
