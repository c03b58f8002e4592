#include <ATen/ops/full_like.h>
#include <ATen/ops/zeros_like.h>

#include "base/error.h"
#include "core/device.h"
#include "core/model.h"
#include "data/embedding/text_batches.h"
#include "metrics/registry.h"
#include "models/hub/sentence_files.h"
#include "nn/transformer/pooling.h"
#include "objectives/contrastive_losses.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"

namespace trainctl {
namespace {

/// A vector for each text, near to those of the texts that belong with it.
class EmbeddingObjective final : public Objective, private WholeBatchLoss {
 public:
  EmbeddingObjective(DataInfo data, SentenceExport model, double scale)
      : data_(std::move(data)),
        model_(std::move(model)),
        loss_(layout_of(data_.target) == MatchLayout::scores ? cosent_loss(scale) : in_batch_negatives_loss(scale)) {}

  bool runs_model_itself() const override { return true; }
  bool takes_loss_from_model() const override { return true; }
  const WholeBatchLoss* whole_batch_loss() const override { return this; }

  /// All of a batch's texts go through the model at once. It gives [samples, texts, width].
  Tensors run_model(const Model& model, const Batch& batch, const Context& context) const override {
    Batch rows = batch;
    rows.transform([](const Tensor& tensor) { return tensor.dim() > 1 ? tensor.flatten(0, 1) : tensor; });
    Context own = context;
    own.side = &rows.side;
    return {model.run(*model.root, rows.inputs, own)[0].unflatten(0, {batch.size(), -1})};
  }

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.size()); }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    return summed_loss_among(outputs[0], keys_of(batch), 0, batch.size());
  }

  MetricList metrics() const override { return metrics_for(data_.target); }
  MetricList metrics_for(const TargetInfo& target) const override {
    return layout_of(target) == MatchLayout::scores ? similarity_metrics() : retrieval_metrics();
  }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    const Tensor vectors = comparable(outputs[0]);
    const Tensor& texts = batch.side.at(text_keys);
    if (batch.side.contains(score_mark)) {
      return {.outputs = vectors.select(1, 0).mul(vectors.select(1, 1)).sum(1),
              .targets = to_device_of(batch.targets, vectors),
              .count = count_targets(batch)};
    }
    const bool has_classes = batch.side.contains(class_keys);
    const bool is_corpus = batch.side.contains(corpus_mark);
    const Tensor roles = at::full_like(texts, static_cast<int>(SearchRole::document));
    if (!is_corpus) roles.select(1, 0).fill_(static_cast<int>(has_classes ? SearchRole::member : SearchRole::query));
    // Negatives, and a corpus without classes, are of no query's group.
    const Tensor groups = at::zeros_like(texts);
    const Tensor own = has_classes ? batch.side.at(class_keys) : texts.select(1, 0);
    if (has_classes || !is_corpus) groups.slice(1, 0, 2).copy_(own.unsqueeze(1));

    const Tensor present = texts.flatten().nonzero().flatten();
    Scored scored{.outputs = index_select(vectors.flatten(0, 1), 0, present), .count = count_targets(batch)};
    for (const auto& [name, all] : {std::pair("texts", texts), {"roles", roles}, {"groups", groups}}) {
      scored.named[name] = all.flatten().index_select(0, present);
    }
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& /*batch*/,
                                       bool with_probabilities) const override {
    if (with_probabilities) throw Error(ExitCode::bad_recipe, "--probabilities: the model gives vectors; remove it");
    PredictedColumn::Vectors vectors{.width = static_cast<std::size_t>(model_.width) * model_.encoding.pooling.size()};
    if (!outputs.empty()) {
      const Tensor dense = outputs[0].cpu().contiguous();
      vectors.values.assign(dense.const_data_ptr<float>(), dense.const_data_ptr<float>() + dense.numel());
    }
    return {{"embedding", std::move(vectors)}};
  }

  Assets export_files() const override {
    Assets files = sentence_files(model_);
    files.merge(batching_tokenizer_config(data_));
    return files;
  }

 private:
  /// So that a dot product is the model's similarity.
  Tensor comparable(const Tensor& vectors) const {
    return model_.encoding.compares_by_dot || model_.encoding.normalizes ? vectors : unit_vectors(vectors);
  }

  Tensor keys_of(const Batch& batch) const override { return loss_->keys_of(batch); }
  Tensor summed_loss_among(const Tensor& outputs, const Tensor& keys, std::int64_t begin,
                           std::int64_t end) const override {
    const NoAutocast exact;
    return loss_->summed_loss_among(comparable(outputs), keys, begin, end);
  }

  DataInfo data_;
  SentenceExport model_;
  std::unique_ptr<WholeBatchLoss> loss_;
};

struct EmbeddingHparams final : ObjectiveHparams {
  static constexpr std::string_view key = embedding_objective;
  static constexpr std::string_view summary = "A vector for each text, near to those of the texts that belong with it.";

  SentenceKeys sentences;
  std::optional<double> scale;

  void describe(Fields& f) override {
    f("pooling", sentences.pooling,
      "From tokens to a vector. Default: the model's, or else mean; lasttoken for a decoder.", {.since = 2});
    f("normalize", sentences.normalize, "Give vectors of length 1. Default: as the model does, or else true.",
      {.since = 2});
    f("prompt", sentences.prompt, "What is put before every text. Default: the model's.", {.since = 2});
    f("query_prompt", sentences.query_prompt, "The same for the first text of a pair.", {.since = 2});
    f("document_prompt", sentences.document_prompt, "The same for its other texts.", {.since = 2});
    f("scale", scale,
      "Multiplies similarities in the loss. Default: 20, or 1 for dot products of unnormalised vectors.",
      {.above = 0, .since = 2});
  }

  TargetKind targets() const override { return TargetKind::matches; }
  void adjust(ModelNeeds& needs) const override { needs.sentence_keys = sentences; }

  MetricList possible_metrics() const override {
    MetricList all = retrieval_metrics();
    all.push_back(similarity_metrics().front());
    return all;
  }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.is_default()) return of_model;
    throw BadKey("", "the data decides the loss of embeddings; leave loss and class_weights out");
  }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    return {.kind = HeadKind::pooling};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    constexpr double cosine_scale = 20;
    const SentenceEncoding& encoding = data.text.sentences.value();
    if (encoding.with(sentences) != encoding) {
      throw BadKey("",
                   "is trained with other pooling or prompts than the objective has; leave those keys as they were");
    }
    const SentenceExport model{.encoding = encoding,
                               .width = output.shape.at(0) / std::ssize(encoding.pooling),
                               .max_length = data.input_shape[0],
                               .lacks_pooler = output.lacks_pooler};
    const double usual_scale = encoding.compares_by_dot && !encoding.normalizes ? 1 : cosine_scale;
    return std::make_unique<EmbeddingObjective>(data, model, scale.value_or(usual_scale));
  }
};

}  // namespace

Kind objectives::embedding() { return kind<EmbeddingHparams>(); }

}  // namespace trainctl
