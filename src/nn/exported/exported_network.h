#pragma once

#include <optional>

#include "io/torch_export/exported_graph.h"
#include "nn/graph.h"

namespace trainctl {

/// The two graphs of an exported model over one set of tensors, which keep their names from Python.
class ExportedNetwork final : public Layer {
 public:
  /// How a batch's tensor is handed to the graphs.
  struct Input {
    InputRole role = InputRole::data;  ///< Those for data take the batch's inputs, in order.
    at::ScalarType type = at::kFloat;
    std::vector<std::int64_t> shape;  ///< Of one sample.
    std::string side_name;            ///< Of a target that goes by name.

    /// For a batch that lacks it. Text without padding has no mask, and predictions have no targets.
    int filler() const { return role == InputRole::attention_mask ? 1 : 0; }
  };

  /// Throws BadValue for what cannot be run. With `padding_id`, the input is text, and is padded with that id to the
  /// graphs' length.
  ExportedNetwork(const ExportedModel& model, std::vector<Input> inputs,
                  std::optional<std::vector<std::int64_t>> output_shape,
                  std::optional<std::int64_t> padding_id = std::nullopt);

  std::string kind() const override { return "exported"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return tensors_; }
  bool names_all_tensors() const override { return true; }
  /// Lists a tensor that a rewrite has given to its layers.
  void adopt(OwnTensor tensor) { tensors_.push_back(std::move(tensor)); }
  std::vector<Child> children() const override { return {{"train", train_.get()}, {"eval", eval_.get()}}; }

  const std::vector<Input>& inputs() const { return inputs_; }
  /// As it was before it became layers.
  const ExportedGraph& eval_graph() const { return eval_graph_; }

 private:
  Tensors run_graph(const Tensors& inputs, const Context& context);
  Tensors run_on_text(const Tensor& ids, std::int64_t padding_id, const Context& context);

  std::vector<Input> inputs_;
  ExportedGraph eval_graph_;
  std::optional<std::vector<std::int64_t>> output_shape_;  ///< Of one sample of the first output, if it has samples.
  std::optional<std::int64_t> padding_id_;
  /// transformers marks its float32 regions only under autocast, and only the script traces so.
  bool may_lack_float32_regions_;
  std::vector<OwnTensor> tensors_;
  std::unique_ptr<Graph> train_;
  std::unique_ptr<Graph> eval_;
};

}  // namespace trainctl
