// One query cannot fill a strip, and copying the cache would cost as much as using it. So here the keys and values are
// read once, where they lie, and a head's scores lie along the lanes.

#include "kernels/cpu/attention/decoding_pass.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/vector_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/decoding_pass.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention/matrices_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::attention_passes::HWY_NAMESPACE {
namespace {

/// The keys or the values of one head that the query sees.
struct CachedRows {
  Elements first;
  int64_t stride;
  int64_t count;
  int64_t width;

  /// A token's weights have pushed the cache out to memory, and a head's rows are too few for the processor to get
  /// ahead by itself.
  void prefetch(int64_t first_row, int64_t rows) const {
    for (int64_t row = first_row; row < std::min(first_row + rows, count); ++row) {
      prefetch_row(first + (row * stride), width);
    }
  }
};

/// `lanes` keys at a time: their vectors of sums are transposed, and then add up to a vector of scores.
void score_keys(CachedRows keys, CachedRows values, Matrix queries, int64_t heads, Matrix scores) {
  for (int64_t first = 0; first < keys.count; first += lanes) {
    const int64_t last = std::min(lanes, keys.count - first) - 1;
    keys.prefetch(first + lanes, lanes);
    values.prefetch(first, lanes);
    const Elements block = keys.first + (first * keys.stride);
    for (int64_t head = 0; head < heads; ++head) {
      Line<lanes> sums;
      sums.fill(hn::Zero(singles));
      for (int64_t at = 0; at < keys.width; at += lanes) {
        const Vector query = hn::Load(singles, queries.at(head) + at);
        HWY_UNROLL(16)
        for (int64_t key = 0; key < lanes; ++key) {
          sums[key] = hn::MulAdd(query, load(block, (std::min(key, last) * keys.stride) + at, Whole()), sums[key]);
        }
      }
      transpose(sums);
      Vector total = sums[0];
      for (int64_t i = 1; i < lanes; ++i) total = hn::Add(total, sums[i]);
      hn::Store(total, singles, scores.at(head) + first);
    }
  }
}

/// Turns scores into the exponentials of their gaps to the highest, and returns the sum.
float exponentiate(int64_t count, float* scores) {
  const int64_t size = round_up(count, lanes);
  std::fill(scores + count, scores + size, -HUGE_VALF);
  Vector highest = all(-HUGE_VALF);
  for (int64_t at = 0; at < size; at += lanes) highest = hn::Max(highest, hn::Load(singles, scores + at));
  highest = hn::MaxOfLanes(singles, highest);
  Vector sum = hn::Zero(singles);
  for (int64_t at = 0; at < size; at += lanes) {
    const Vector power = exponential(hn::Sub(hn::Load(singles, scores + at), highest));
    hn::Store(power, singles, scores + at);
    sum = hn::Add(sum, power);
  }
  return hn::ReduceSum(singles, sum);
}

/// A few values at a time, which all heads then find in the first-level cache.
void add_values(CachedRows values, Matrix weights, int64_t heads, Matrix sums) {
  constexpr int64_t block = 8;
  for (int64_t first = 0; first < values.count; first += block) {
    const int64_t end = std::min(first + block, values.count);
    for (int64_t head = 0; head < heads; ++head) {
      for (int64_t at = 0; at < values.width; at += lanes) {
        Vector sum = hn::Zero(singles);
        for (int64_t key = first; key < end; ++key) {
          sum = plus(sum, weights.at(head)[key], load(values.first, (key * values.stride) + at, Whole()));
        }
        add_to(sum, sums.at(head), at, Whole());
      }
    }
  }
}

}  // namespace

HWY_FLATTEN void decode(const Problem& problem, Job job, const Heads& output, float* scratch) {
  const int64_t first_member = problem.group() * job.split / problem.splits;
  const int64_t heads = (problem.group() * (job.split + 1) / problem.splits) - first_member;
  const int64_t first_head = (job.key_head * problem.group()) + first_member;
  const int64_t keys = problem.window > 0 ? std::min(problem.window, problem.positions) : problem.positions;
  const int64_t first_key = problem.positions - keys;
  const auto cached = [&](const Heads& of) {
    return CachedRows{problem.row_of(of, job.sample, job.key_head, first_key), of.position_stride, keys, problem.width};
  };
  const Matrix queries{scratch, problem.width};
  const Matrix sums = queries.from(heads);
  const Matrix scores{sums.at(heads), round_up(keys, lanes)};

  for (int64_t head = 0; head < heads; ++head) {
    const Elements query = problem.row_of(problem.queries, job.sample, first_head + head, 0);
    copy_row(query, problem.width, problem.scale, queries.at(head));
  }
  score_keys(cached(problem.keys), cached(problem.values), queries, heads, scores);
  for (int64_t head = 0; head < heads; ++head) {
    float* own = scores.at(head);
    if (problem.mask != nullptr) {
      const bool* mask = problem.mask + (job.sample * problem.positions) + first_key;
      for (int64_t key = 0; key < keys; ++key) own[key] = mask[key] ? own[key] : masked_score;
    }
    const float sum = exponentiate(keys, own);
    copy_row(own, scores.row_stride, 1 / sum, own);
  }
  std::fill(sums.start, sums.at(heads), 0.0F);
  add_values(cached(problem.values), scores, heads, sums);
  for (int64_t head = 0; head < heads; ++head) {
    copy_row(sums.at(head), problem.width, 1, problem.row_of(output, job.sample, first_head + head, 0));
  }
}

}  // namespace trainctl::kernels::attention_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::attention_passes {

HWY_EXPORT(decode);

void decode(const Problem& problem, Job job, const Heads& output, float* scratch) {
  HWY_DYNAMIC_DISPATCH(decode)(problem, job, output, scratch);
}

}  // namespace trainctl::kernels::attention_passes
#endif
