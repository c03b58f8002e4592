
#include "data/table/pair_scores.h"
#include "data/table/queries.h"
#include "metrics/registry.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"
#include "objectives/regression.h"

namespace trainctl {
namespace {

/// One score for a query and a passage, learnt by binary cross-entropy.
class Reranking final : public Objective {
 public:
  Reranking(DataInfo data, bool has_raw_score)
      : data_(std::move(data)), has_raw_score_(has_raw_score), of_gains_(data_.target, Loss::binary_cross_entropy) {}

  double count_targets(const Batch& batch) const override { return of_gains_.count_targets(batch); }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    return of_gains_.summed_loss(outputs, batch);
  }

  MetricList metrics() const override { return reranking_metrics(); }
  MetricList training_metrics() const override { return {metrics().back()}; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    Scored scored = of_gains_.score(outputs, batch);
    scored.named["queries"] = batch.side.at(query_keys);
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    if (!has_raw_score_ || outputs.empty()) return of_gains_.predict(outputs, batch, with_probabilities);
    return value_columns(outputs[0].cpu(), with_probabilities);
  }

  Assets export_files() const override {
    Assets files = batching_tokenizer_config(data_);
    if (!has_raw_score_) files.merge(of_gains_.export_files());
    return files;
  }

 private:
  DataInfo data_;
  bool has_raw_score_;
  Regression of_gains_;
};

struct RerankingHparams final : ObjectiveHparams {
  static constexpr std::string_view key = reranking_objective;
  static constexpr std::string_view summary = "A score for a query and a passage, to order a query's passages by.";

  void describe(Fields& /*f*/) override {}

  TargetKind targets() const override { return TargetKind::values; }
  void adjust(ModelNeeds& needs) const override { needs.wants_pairs = true; }
  MetricList possible_metrics() const override { return reranking_metrics(); }

  std::shared_ptr<const TargetReader> target_reader(const TargetRequest& request) const override {
    return request.is_named ? pair_score_reader(request, key) : nullptr;
  }

  void require_targets(const TargetInfo& target) const override {
    if (target.objective == key) return;
    throw BadKey("", "needs a table with a query, a passage and a label, and a model that is trained on such");
  }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.is_default()) return of_model;
    throw BadKey("", "a reranker learns by binary cross-entropy; leave loss and class_weights out");
  }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    return {.outputs = 1};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    if (!data.text.tokenizer) throw BadKey("", "reranking needs a text model; name one in from_pretrained");
    require_output_for_each(data.target, output.shape);
    return std::make_unique<Reranking>(data, output.has_raw_score);
  }
};

}  // namespace

Kind objectives::reranking() { return kind<RerankingHparams>(); }

}  // namespace trainctl
