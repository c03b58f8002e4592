#include <ATen/ops/empty.h>

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "base/log.h"
#include "core/device.h"
#include "metrics/registry.h"
#include "nn/transformer/scored_rows.h"
#include "objectives/kinds.h"
#include "objectives/loss_sum.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

/// Cross-entropy over a vocabulary, at each position that has a target.
class TokenPrediction final : public Objective {
 public:
  TokenPrediction(DataInfo data, MetricList metrics) : data_(std::move(data)), metrics_(std::move(metrics)) {}

  double count_targets(const Batch& batch) const override {
    return batch.targets.ne(ignored_target).sum().item<double>();
  }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    return summed_cross_entropy(scored_rows(outputs[0], batch.targets), scored_targets(batch, outputs[0]), {},
                                batch.smoothing);
  }

  bool scores_each_token() const override { return true; }

  MetricList metrics() const override { return metrics_; }
  MetricList training_metrics() const override { return metrics_; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    return {.outputs = scored_rows(outputs[0], batch.targets),
            .targets = scored_targets(batch, outputs[0]),
            .count = count_targets(batch)};
  }

  /// Text is asked for one token a sample, and arrays of ids for one at each position.
  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    const bool is_text = data_.target.has_tokens();
    Tensor scores = at::empty({0, is_text ? 1 : data_.target.shape.at(0), data_.target.num_classes});
    if (!outputs.empty()) scores = is_text ? scored_rows(outputs[0], batch.targets).unsqueeze(1) : outputs[0];
    return class_columns(scores.cpu().softmax(-1), [&](std::int64_t id) { return token_name(id); }, with_probabilities);
  }

  Assets export_files() const override {
    return data_.target.has_tokens() ? Assets() : labels_file(data_.target, data_.target.num_classes);
  }

 private:
  static Tensor scored_targets(const Batch& batch, const Tensor& scores) {
    return to_device_of(scored_rows(batch.targets.unsqueeze(2), batch.targets).flatten(), scores);
  }

  std::string token_name(std::int64_t id) const {
    const auto& tokenizer = data_.text.tokenizer;
    if (!tokenizer || id >= tokenizer->size()) return cat(id);
    const std::string& bytes = tokenizer->bytes_of(static_cast<TokenId>(id));
    const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; };
    const bool is_printable = is_utf8(bytes) && !bytes.empty() && std::ranges::none_of(bytes, is_control);
    return is_printable ? bytes : cat('<', id, '>');
  }

  DataInfo data_;
  MetricList metrics_;
};

struct LanguageModelling : ObjectiveHparams {
  void describe(Fields& /*f*/) final {}

  LossSettings loss_settings(const LossSettings& of_model) const final { return of_model; }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t classes) const final {
    return {.kind = targets() == TargetKind::next_tokens ? HeadKind::causal_lm : HeadKind::masked_lm,
            .outputs = classes};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const final {
    if (!output.loss.is_default()) {
      throw BadKey("",
                   "tokens are predicted by cross-entropy over the last dimension; leave loss and class_weights out");
    }
    const std::int64_t tokens = data.target.num_classes;
    std::vector<std::int64_t> needed = data.target.shape;
    needed.push_back(std::max(tokens, output.shape.empty() ? 0 : output.shape.back()));
    if (output.shape != needed) {
      needed.back() = tokens;
      throw BadKey("", "gives ", shape_text(output.shape), " for a sample, but targets in ", tokens, " classes need ",
                   shape_text(needed), "; change its last layers");
    }
    if (needed.back() > std::max(tokens, output.declared_classes) && training_data != nullptr) {
      log::warning("the model gives ", needed.back(), " scores, but the data has ", tokens, " classes");
    }
    return std::make_unique<TokenPrediction>(data, possible_metrics());
  }
};

struct CausalLm final : LanguageModelling {
  static constexpr std::string_view key = "causal_lm";
  static constexpr std::string_view summary = "Each token of a text, from those before it.";

  TargetKind targets() const override { return TargetKind::next_tokens; }
  MetricList possible_metrics() const override { return next_token_metrics(); }
};

struct MaskedLm final : LanguageModelling {
  static constexpr std::string_view key = "masked_lm";
  static constexpr std::string_view summary = "Tokens that are hidden, from the rest of their text.";

  TargetKind targets() const override { return TargetKind::masked_tokens; }
  MetricList possible_metrics() const override { return masked_token_metrics(); }
};

}  // namespace

Kind objectives::causal_lm() { return kind<CausalLm>(); }
Kind objectives::masked_lm() { return kind<MaskedLm>(); }

}  // namespace trainctl
