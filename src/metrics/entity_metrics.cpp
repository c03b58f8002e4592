#include <algorithm>
#include <numeric>

#include "core/objective.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"
#include "text/tag_set.h"

namespace trainctl {
namespace {

// An entity is right if its type and both its ends are. As in seqeval, a ratio over nothing is 0.

struct EntityCounts {
  double right = 0;
  double predicted = 0;
  double present = 0;
};

double entity_precision(EntityCounts counts) { return counts.right / std::max(counts.predicted, 1.0); }
double entity_recall(EntityCounts counts) { return counts.right / std::max(counts.present, 1.0); }
double entity_f1(EntityCounts counts) { return 2 * counts.right / std::max(counts.predicted + counts.present, 1.0); }

void keep_words(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_keys(state, "words", batch.named.at("words"));
  keep_keys(state, "entities", batch.named.at("entities"));
}

/// An entity may lie across windows, and so across batches and ranks.
void count_entities(const MetricOptions& options, MetricState& state) {
  const std::vector<std::int64_t>& kept = state.keys.at("words");
  std::vector<TaggedWord> words;
  for (std::size_t i = 0; i < kept.size(); i += 4) words.push_back({kept[i], kept[i + 1], kept[i + 2], kept[i + 3]});
  std::ranges::sort(words, {}, &TaggedWord::number);
  const TagSet tags(options.tags);
  const std::vector<Entity> predicted = tags.entities_in(words);

  const auto count = [&](const char* name, std::int64_t type) {
    ++state.sums_by_output.at(name).at(static_cast<std::size_t>(type));
  };
  for (const char* name : {"right", "predicted", "present"}) state.sums_by_output[name].resize(tags.types().size());
  for (const Entity& entity : predicted) count("predicted", entity.type);
  const std::vector<std::int64_t>& present = state.keys.at("entities");
  for (std::size_t i = 0; i < present.size(); i += 3) {
    const Entity entity{present[i], present[i + 1], present[i + 2]};
    count("present", entity.type);
    if (std::ranges::binary_search(predicted, entity)) count("right", entity.type);
  }
}

template <auto Ratio>
double over_all_types(const MetricState& state, const MetricOptions& /*options*/) {
  const auto total = [&](const char* name) {
    const std::vector<double>& counts = state.sums_by_output.at(name);
    return std::reduce(counts.begin(), counts.end());
  };
  return Ratio(EntityCounts{total("right"), total("predicted"), total("present")});
}

/// Of the types that are present or predicted.
template <auto Ratio>
Metrics for_each_type(const MetricState& state, const MetricOptions& options) {
  const TagSet tags(options.tags);
  const auto& counts = state.sums_by_output;
  Metrics values;
  for (std::size_t type = 0; type < tags.types().size(); ++type) {
    const EntityCounts own{counts.at("right")[type], counts.at("predicted")[type], counts.at("present")[type]};
    if (own.predicted + own.present > 0) values.emplace_back(tags.types()[type], Ratio(own));
  }
  return values;
}

double macro_entity_f1(const MetricState& state, const MetricOptions& options) {
  const Metrics values = for_each_type<entity_f1>(state, options);
  double mean = 0;
  for (const auto& [type, value] : values) mean += value / static_cast<double>(values.size());
  return mean;
}

template <auto Ratio>
Metric entity_metric(std::string_view name) {
  return {.name = name,
          .value = {{keep_words}, over_all_types<Ratio>, count_entities},
          .memory = MetricMemory::number_per_sample,
          .by_type = for_each_type<Ratio>};
}

}  // namespace

MetricList entity_metrics() {
  static const Metric f1 = entity_metric<entity_f1>("EntityF1");
  static const Metric precision = entity_metric<entity_precision>("EntityPrecision");
  static const Metric recall = entity_metric<entity_recall>("EntityRecall");
  static const Metric macro_f1{.name = "EntityMacroF1",
                               .value = {{keep_words}, macro_entity_f1, count_entities},
                               .memory = MetricMemory::number_per_sample};
  const MetricList of_tokens = class_metrics(false);
  return {&f1, &precision, &recall, &macro_f1, of_tokens[0], of_tokens[1]};
}

}  // namespace trainctl
