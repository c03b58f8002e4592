#include "parallel/gathered_weights.h"

#include <c10/util/ScopeExit.h>

#include "core/autocast.h"
#include "distributed/comm/row_collectives.h"
#include "kernels/autograd.h"
#include "nn/graph.h"
#include "nn/passes/fill.h"

namespace trainctl {

namespace {

bool is_block(const Graph::Step& step) { return !step.layer->children().empty(); }

bool only_multiplies(Layer& unit, const Tensor& matrix) {
  return std::ranges::all_of(all_layers(unit), [&](const Child& child) {
    const auto is_it = [&](const OwnTensor& own) { return own.tensor.is_same(matrix); };
    return child.layer->multiplies_input() || std::ranges::none_of(child.layer->tensors(), is_it);
  });
}

void collect_units(Graph& graph, std::vector<LayerPtr*>& units) {
  for (Graph::Step& step : graph.steps) {
    auto* inner = dynamic_cast<Graph*>(step.layer.get());
    const bool holds_blocks = inner != nullptr && !inner->is_indivisible() &&
                              (std::ranges::count_if(inner->steps, is_block) > 1 || step.outputs.size() != 1);
    if (holds_blocks) {
      collect_units(*inner, units);
    } else {
      units.push_back(&step.layer);
    }
  }
}

}  // namespace

std::vector<LayerPtr*> unit_layers(Layer& root) {
  std::vector<LayerPtr*> units;
  if (auto* graph = dynamic_cast<Graph*>(&root)) collect_units(*graph, units);
  return units;
}

/// One unit's whole matrices, for one forward pass and its backward pass. Autograd holds views of them in between. So
/// the tensors stay, and only their memory is freed and allocated again.
class GatheredWeights::Gathering {
 public:
  struct Matrix {
    Tensor parameter;
    std::int64_t total_rows;
    /// Then autocast rounds it to the lower type before any use, and it may as well travel in that.
    bool is_only_multiplied;
  };

  Gathering(std::size_t of_unit, const std::vector<Matrix>& matrices, const dist::Group& group)
      : unit(of_unit), group_(group) {
    for (const auto& [parameter, total_rows, is_only_multiplied] : matrices) {
      std::vector<std::int64_t> shape = parameter.sizes().vec();
      shape[0] = total_rows;
      parameters_.push_back(parameter);
      shards_.push_back(parameter.tensor_data());
      wholes_.push_back(shards_.back().new_empty(shape));
      const bool is_lowered = is_only_multiplied && parameter.scalar_type() == at::kFloat && !Autocast::has_lists;
      sent_types_.push_back(is_lowered ? Autocast::type_on(parameter.device().type()) : parameter.scalar_type());
    }
  }

  void start() {
    if (arrival_) return;
    std::vector<Tensor> messages;
    for (std::size_t i = 0; i < wholes_.size(); ++i) {
      const Tensor& whole = wholes_[i];
      const c10::Storage& storage = whole.storage();
      if (storage.data() == nullptr) storage.set_data_ptr_noswap(storage.allocator()->allocate(storage.nbytes()));
      const bool is_lowered = sent_types_[i] != whole.scalar_type();
      messages.push_back(is_lowered ? whole.new_empty(whole.sizes(), sent_types_[i]) : whole);
      RowShard{group_.rank(), group_.size(), whole.size(0)}.of(messages.back()).copy_(shards_[i]);
    }
    arrival_ = [this, messages, wait = dist::all_gather_rows(group_, messages)] {
      wait();
      for (std::size_t i = 0; i < wholes_.size(); ++i) {
        if (!messages[i].is_same(wholes_[i])) wholes_[i].copy_(messages[i]);
      }
    };
  }

  void wait() {
    start();
    std::exchange(arrival_, [] {})();
  }

  /// Runs `work` with the whole matrices in their parameters, and then frees them.
  auto lend(const auto& work) {
    const auto take_back = c10::make_scope_exit([&] {
      for (std::size_t i = 0; i < wholes_.size(); ++i) parameters_[i].set_data(shards_[i]);
      release();
    });
    for (std::size_t i = 0; i < wholes_.size(); ++i) parameters_[i].set_data(wholes_[i]);
    return work();
  }

  /// For a gathering that was started in vain.
  void discard() {
    if (!arrival_) return;
    wait();
    release();
  }

  const std::size_t unit;

 private:
  void release() {
    for (const Tensor& whole : wholes_) whole.storage().set_data_ptr_noswap({nullptr, whole.device()});
    arrival_ = nullptr;
  }

  const dist::Group& group_;
  std::vector<Tensor> parameters_;
  std::vector<Tensor> shards_;
  std::vector<Tensor> wholes_;
  std::vector<at::ScalarType> sent_types_;
  dist::Pending arrival_;  ///< Null while nothing is gathered or on its way.
};

/// It records the layer's autograd graph apart from the model's, and runs that graph's backward pass itself. So it
/// knows when that pass starts and ends, and gets each gradient whole.
class GatheredWeights::Unit final : public Layer {
 public:
  Unit(GatheredWeights& owner, LayerPtr layer, std::vector<Gathering::Matrix> sliced, std::vector<Tensor> unsliced)
      : matrices(std::move(sliced)),
        owner_(owner),
        number_(owner.units_.size()),
        layer_(std::move(layer)),
        others_(std::move(unsliced)) {}

  std::string kind() const override { return layer_->kind(); }
  std::vector<Child> children() const override { return {{"", layer_.get()}}; }
  bool multiplies_input() const override { return layer_->multiplies_input(); }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    if (context.skipped == this) return inputs;
    Context own = context;
    own.frees_weights = true;
    Tensors leaves;
    for (const Tensor& input : inputs) leaves.push_back(input.detach().requires_grad_(input.requires_grad()));
    const std::shared_ptr<Gathering> gathering = owner_.for_forward(number_);
    const Tensor output = gathering->lend([&] { return layer_->forward(leaves, own)[0]; });
    if (!kernels::needs_gradient(output) || !at::GradMode::is_enabled()) return {output};

    owner_.awaiting_backward_.push_back(gathering);
    Tensors sources = inputs;
    sources.append(others_.begin(), others_.end());
    leaves.append(others_.begin(), others_.end());
    // Autograd must come here even if only the matrices need gradients.
    sources.push_back(output.new_empty({0}).requires_grad_());
    return {kernels::with_gradient("trainctl::unit_backward", output, sources, [=, this](const Tensor& grad) {
      return backward(*gathering, output, grad, leaves);
    })};
  }

  const std::vector<Gathering::Matrix> matrices;

 private:
  /// Returns the gradients of `leaves`, and sends those of the matrices on their way.
  Tensors backward(Gathering& gathering, const Tensor& output, const Tensor& grad, Tensors leaves) {
    const std::size_t returned = leaves.size();
    for (const Gathering::Matrix& matrix : matrices) leaves.push_back(matrix.parameter);
    owner_.for_backward(gathering);
    Tensors gradients = gathering.lend([&] { return kernels::gradients_for(output, grad, leaves); });
    for (std::size_t i = returned; i < leaves.size(); ++i) {
      if (!gradients[i].defined()) continue;
      // The sum is made in place, and autograd may have handed out one tensor twice.
      const bool is_shared = gradients[i].is_alias_of(grad);
      owner_.gradients_.add(leaves[i], is_shared ? gradients[i].clone() : gradients[i]);
    }
    owner_.gradients_.send(0);
    gradients.resize(returned);
    gradients.emplace_back();
    return gradients;
  }

  GatheredWeights& owner_;
  std::size_t number_;
  LayerPtr layer_;
  std::vector<Tensor> others_;  ///< Its tensors that every rank has whole.
};

GatheredWeights::GatheredWeights(Model& model, const TensorStore& tensors, dist::Group group, GradientShards& gradients)
    : group_(group), gradients_(gradients) {
  std::map<const void*, const StoreEntry*> entries;
  for (const StoreEntry& entry : tensors) entries[entry.tensor.unsafeGetTensorImpl()] = &entry;
  for (LayerPtr* layer : unit_layers(*model.root)) {
    std::vector<Gathering::Matrix> matrices;
    std::vector<Tensor> others;
    for (const Tensor& tensor : tensors_of(gather_tensors(**layer))) {
      const StoreEntry& entry = *entries.at(tensor.unsafeGetTensorImpl());
      if (entry.placement.is_sliced) {
        matrices.push_back({tensor, packed_rows(entry), only_multiplies(**layer, tensor)});
      } else {
        others.push_back(tensor);
      }
    }
    if (matrices.empty()) continue;
    const bool is_language_head = layer->get() == model.language_head;
    auto unit = std::make_unique<Unit>(*this, std::move(*layer), std::move(matrices), std::move(others));
    units_.push_back(unit.get());
    if (is_language_head) model.language_head = unit.get();
    *layer = std::move(unit);
  }
}

GatheredWeights::~GatheredWeights() = default;

std::shared_ptr<GatheredWeights::Gathering> GatheredWeights::for_forward(std::size_t unit) {
  std::shared_ptr<Gathering> own = std::exchange(ahead_, nullptr);
  if (own && own->unit != unit) std::exchange(own, nullptr)->discard();
  if (!own) own = std::make_shared<Gathering>(unit, units_[unit]->matrices, group_);
  own->wait();
  if (unit + 1 < units_.size()) {
    ahead_ = std::make_shared<Gathering>(unit + 1, units_[unit + 1]->matrices, group_);
    ahead_->start();
  }
  return own;
}

void GatheredWeights::for_backward(Gathering& gathering) {
  std::erase_if(awaiting_backward_, [&](const auto& other) { return other.get() == &gathering; });
  gathering.wait();
  if (!awaiting_backward_.empty()) awaiting_backward_.back()->start();
}

void GatheredWeights::finish_pass() {
  for (const auto& unused : std::exchange(awaiting_backward_, {})) unused->discard();
}

}  // namespace trainctl
