#include "objectives/named/multi_head.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/autocast.h"
#include "metrics/registry.h"

namespace trainctl {
namespace {

Tensors outputs_for(const BuiltHead& head, const Tensors& outputs, const Batch& batch) {
  if (outputs.empty()) return {};
  Tensor values = outputs[head.output];
  if (head.first) {
    values = values.reshape({batch.size(), -1}).narrow(1, *head.first, c10::multiply_integers(head.shape));
  }
  std::vector<std::int64_t> shape = head.shape;
  shape.insert(shape.begin(), batch.size());
  return {values.reshape(shape).contiguous()};
}

Batch batch_for(const BuiltHead& head, Batch batch) {
  if (const Tensor named = batch.side_input(head.target.side_name()); named.defined()) batch.targets = named;
  return batch;
}

Tensor mean_loss(const Objective& objective, const BuiltHead& head, const Tensors& outputs, const Batch& batch) {
  const Batch own = batch_for(head, batch);
  const double count = objective.count_targets(own);
  const Tensor sum = widened(objective.summed_loss(outputs_for(head, outputs, batch), own));
  const NoAutocast exact;
  return count > 0 ? sum.div(count) : sum.mul(0);
}

/// `probability_cat` becomes `probability_NAME_cat`.
std::string with_head_name(const std::string& column, const std::string& name) {
  const std::size_t end = std::min(column.find('_'), column.size());
  return cat(column.substr(0, end), '_', name, column.substr(end));
}

class MultiHead final : public Objective {
 public:
  MultiHead(std::vector<BuiltHead> heads, std::optional<AuxiliaryLoss> auxiliary, const NamedOutputs& outputs)
      : heads_(std::move(heads)), auxiliary_(auxiliary), scalars_(outputs, heads_.size()) {
    for (std::size_t part = 0; const BuiltHead& head : heads_) {
      for (const Metric* metric : head.measured->metrics()) {
        metrics_.add(*metric, cat(head.name, '_', metric->name), part);
      }
      ++part;
    }
  }

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.size()); }
  bool weighs_samples() const override { return true; }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    return total(&BuiltHead::trained, outputs, batch).mul(batch.size());
  }

  std::vector<std::string> scalar_names() const override {
    std::vector<std::string> names;
    std::ranges::transform(heads_, std::back_inserter(names), &BuiltHead::name);
    std::ranges::copy(scalars_.names(), std::back_inserter(names));
    return names;
  }

  Tensors scalars(const Tensors& outputs, const Batch& batch) const override {
    Tensors values;
    for (const BuiltHead& head : heads_) values.push_back(mean_loss(*head.trained, head, outputs, batch));
    std::ranges::copy(scalars_.values(outputs), std::back_inserter(values));
    return values;
  }

  void calibrate(const Calibration& calibration) override {
    for (const BuiltHead& head : heads_) {
      Calibration own{.positive_class = positive_class_of(head, calibration.positive_class)};
      const auto chosen = calibration.metrics.find(cat(head.name, '_', threshold_metric));
      if (chosen != calibration.metrics.end()) own.metrics.emplace(threshold_metric, chosen->second);
      head.measured->calibrate(own);
    }
    positive_class_ = calibration.positive_class;
  }

  bool set_threshold(double threshold) override {
    bool is_used = false;
    for (const BuiltHead& head : heads_) is_used = head.measured->set_threshold(threshold) || is_used;
    return is_used;
  }

  MetricList metrics() const override {
    MetricList all = own_loss_metrics();
    std::ranges::copy(metrics_.list(), std::back_inserter(all));
    std::ranges::copy(scalars_.metrics(), std::back_inserter(all));
    return all;
  }

  MetricOptions metric_options() const override {
    MetricOptions options;
    for (const BuiltHead& head : heads_) {
      options.parts.emplace_back(head.measured->metric_options()).positive_class =
          positive_class_of(head, positive_class_);
    }
    scalars_.add_options(options);
    return options;
  }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    Batch unweighted = batch;
    unweighted.side.erase(sample_weights);
    const double count = count_targets(batch);
    const auto loss = total(&BuiltHead::measured, outputs, unweighted).item<double>();
    Scored scored{.count = count, .own_loss = loss * count, .own_count = count};
    for (const BuiltHead& head : heads_) {
      scored.parts.push_back(head.measured->score(outputs_for(head, outputs, batch), batch_for(head, batch)));
    }
    scalars_.score(outputs, batch, scored);
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    const auto has_probabilities = [](const BuiltHead& head) {
      return head.target.has_classes() || head.measured->metrics().front() == label_metrics().front();
    };
    // If no head has any, the first says so.
    const bool is_in_vain = std::ranges::none_of(heads_, has_probabilities);
    PredictedColumns columns;
    for (const BuiltHead& head : heads_) {
      const bool is_asked = with_probabilities && (is_in_vain || has_probabilities(head));
      for (PredictedColumn& column : head.measured->predict(outputs_for(head, outputs, batch), batch, is_asked)) {
        column.name = with_head_name(column.name, head.name);
        columns.push_back(std::move(column));
      }
    }
    return columns;
  }

  Assets export_files() const override {
    nlohmann::ordered_json all = nlohmann::ordered_json::array();
    for (const BuiltHead& head : heads_) {
      nlohmann::ordered_json entry = {
          {"name", head.name}, {"target", head.target.column()}, {"output", head.output}, {"shape", head.shape}};
      if (head.first) entry["first"] = *head.first;
      for (const auto& [file, text] : head.measured->export_files()) {
        entry[file.substr(0, file.rfind('.'))] = nlohmann::ordered_json::parse(text);
      }
      all.push_back(std::move(entry));
    }
    return {{"heads.json", all.dump(2) + '\n'}};
  }

 private:
  static std::int64_t positive_class_of(const BuiltHead& head, std::int64_t of_run) {
    return std::min<std::int64_t>(head.target.noted_number("positive_class").value_or(of_run), 1);
  }

  Tensor total(std::unique_ptr<Objective> BuiltHead::* objective, const Tensors& outputs, const Batch& batch) const {
    Tensor sum;
    const auto add = [&](const Tensor& loss, double weight) {
      const NoAutocast exact;
      sum = sum.defined() ? sum.add(loss, weight) : loss.mul(weight);
    };
    for (const BuiltHead& head : heads_) add(mean_loss(*(head.*objective), head, outputs, batch), head.weight);
    if (auxiliary_) add(outputs[auxiliary_->output], auxiliary_->weight);
    return sum;
  }

  std::vector<BuiltHead> heads_;
  std::optional<AuxiliaryLoss> auxiliary_;
  RenamedMetrics metrics_;
  ReturnedScalars scalars_;
  std::int64_t positive_class_ = 1;
};

}  // namespace

std::unique_ptr<Objective> multi_head(std::vector<BuiltHead> heads, std::optional<AuxiliaryLoss> auxiliary,
                                      const NamedOutputs& outputs) {
  return std::make_unique<MultiHead>(std::move(heads), auxiliary, outputs);
}

}  // namespace trainctl
