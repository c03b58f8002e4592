#include <ATen/ops/from_blob.h>

#include <set>
#include <unordered_map>

#include "core/objective.h"
#include "kernels/linear.h"
#include "metrics/ranking.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {
namespace {

void keep_vectors(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_samples(state, "vectors", batch.outputs);
  for (const char* name : {"texts", "roles", "groups"}) keep_keys(state, name, batch.named.at(name));
}

/// The queries and the documents, each once, as rows of the vectors that were kept.
struct SearchTask {
  explicit SearchTask(const MetricState& state) : texts(state.keys.at("texts")), groups(state.keys.at("groups")) {
    const std::vector<std::int64_t>& roles = state.keys.at("roles");
    const bool has_documents = std::ranges::count(roles, static_cast<std::int64_t>(SearchRole::document)) > 0;
    std::set<std::pair<std::int64_t, std::int64_t>> asked;
    for (std::size_t row = 0; row < roles.size(); ++row) {
      const auto role = static_cast<SearchRole>(roles[row]);
      has_members = has_members || role == SearchRole::member;
      if (role != SearchRole::document && asked.emplace(texts[row], groups[row]).second) {
        queries.push_back(static_cast<std::int64_t>(row));
      }
      if (role != (has_documents ? SearchRole::document : SearchRole::member)) continue;
      const auto [known, is_new] = document_of_text.try_emplace(texts[row], documents.size());
      if (is_new) documents.push_back(static_cast<std::int64_t>(row));
      documents_of_group[groups[row]].push_back(known->second);
    }
  }

  void rank(std::size_t query, std::span<const float> scores, Numbers& sums) {
    candidates.resize(scores.size());
    std::ranges::transform(scores, candidates.begin(), [](float score) { return Candidate{score}; });
    for (const std::size_t document : documents_of_group[groups[query]]) candidates[document].gain = 1;
    // A text does not find itself, unless a pair says that it should.
    const auto itself = document_of_text.find(texts[query]);
    if (itself != document_of_text.end() && (has_members || candidates[itself->second].gain == 0)) {
      candidates[itself->second] = candidates.back();
      candidates.pop_back();
    }
    add_ranking(candidates, sums);
  }

  const std::vector<std::int64_t>& texts;
  const std::vector<std::int64_t>& groups;
  bool has_members = false;
  std::vector<std::int64_t> queries;
  std::vector<std::int64_t> documents;
  std::unordered_map<std::int64_t, std::size_t> document_of_text;
  std::unordered_map<std::int64_t, std::vector<std::size_t>> documents_of_group;
  std::vector<Candidate> candidates;
};

void search_corpus(const MetricOptions& /*options*/, MetricState& state) {
  constexpr std::int64_t scores_at_a_time = 1 << 24;
  SearchTask task(state);
  if (task.documents.empty()) return;
  std::vector<float>& kept = state.samples.at("vectors");
  const Tensor vectors = at::from_blob(kept.data(), {std::ssize(kept)}).view({std::ssize(task.texts), -1});
  const auto vectors_at = [&](std::span<std::int64_t> rows) {
    return vectors.index_select(0, at::from_blob(rows.data(), {std::ssize(rows)}, at::kLong));
  };
  const Tensor documents = vectors_at(task.documents);
  const auto step = static_cast<std::size_t>((scores_at_a_time / documents.size(0)) + 1);
  for (std::span rest(task.queries); !rest.empty();) {
    const std::span queries = rest.first(std::min(step, rest.size()));
    rest = rest.subspan(queries.size());
    const Tensor scores = kernels::linear(vectors_at(queries), documents, {}, false).contiguous();
    for (const auto* row = scores.const_data_ptr<float>(); const std::int64_t query : queries) {
      task.rank(static_cast<std::size_t>(query), {row, task.documents.size()}, state.sums);
      row += task.documents.size();
    }
  }
}

}  // namespace

MetricList retrieval_metrics() {
  static const std::vector<Metric> all = ranking_metrics(keep_vectors, search_corpus);
  MetricList list(all.size());
  std::ranges::transform(all, list.begin(), [](const Metric& metric) { return &metric; });
  return list;
}

}  // namespace trainctl
