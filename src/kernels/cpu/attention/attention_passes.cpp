// Scaled dot-product attention that never stores the matrix of scores. A job copies its keys and values into dense
// float32 matrices, and then takes a strip of queries at a time. A strip's scores have a row for each key and the
// queries along the lanes, so the softmax needs no sums across a vector. The backward pass makes them again, so they
// never leave the cache. The exponentials are never divided by their sum: the strip's rows of the output, or of its
// gradient, are fewer.

#include "kernels/cpu/attention/attention_passes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/cpu/vector_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/attention/matrices_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::attention_passes::HWY_NAMESPACE {
namespace {

constexpr int64_t strip = 2 * lanes;

/// A job's scratch.
struct Buffers {
  Buffers(const Problem& problem, float* next) {
    const auto take = [&](int64_t rows, int64_t row_size) {
      return Matrix{std::exchange(next, next + (rows * row_size)), row_size};
    };
    queries = take(strip, problem.width);
    output_grads = take(strip, problem.width);
    results = take(strip, problem.width);
    columns = take(problem.width, strip).start;
    weights = take(problem.positions, strip).start;
    weight_grads = take(problem.positions, strip).start;
    dropout_factors = take(problem.positions, strip).start;
    cap_slopes = take(problem.soft_cap > 0 ? problem.positions : 0, strip).start;
    keys = take(problem.positions, problem.width);
    values = take(problem.positions, problem.width);
    key_grads = next;
  }

  // These have a row for each query of a strip.
  Matrix queries{};  ///< Times the scale.
  Matrix output_grads{};
  Matrix results{};
  // These have a column for each.
  float* columns = nullptr;
  float* weights = nullptr;
  float* weight_grads = nullptr;
  float* dropout_factors = nullptr;
  float* cap_slopes = nullptr;

  Matrix keys{};
  Matrix values{};
  float* key_grads = nullptr;  ///< In the backward pass. Those of the values follow.
};

/// Turns each score into cap * tanh(score / cap), and writes the derivative of that to `slopes`.
void cap_scores(int64_t size, float cap, float* scores, float* slopes) {
  const Vector one = hn::Set(singles, 1);
  for (int64_t at = 0; at < size; at += lanes) {
    const Vector score = hn::Load(singles, scores + at);
    const Vector power = exponential(times(-2 / cap, hn::Abs(score)));
    const Vector bent = hn::CopySign(hn::Div(hn::Sub(one, power), hn::Add(one, power)), score);
    hn::Store(times(cap, bent), singles, scores + at);
    hn::Store(hn::NegMulAdd(bent, bent, one), singles, slopes + at);
  }
}

void multiply_each(int64_t size, float* HWY_RESTRICT values, const float* HWY_RESTRICT factors) {
  for (int64_t i = 0; i < size; ++i) values[i] *= factors[i];
}

template <int Width>
HWY_INLINE void for_each_vector(const auto& work) {
  HWY_UNROLL(2)
  for (int i = 0; i < Width; ++i) work(i);
}

/// Turns scores into the exponentials of their gaps to a query's highest. `shares` gets one over each query's sum, or 0
/// if all its scores are minus infinity.
template <int Width>
void exponentiate(int64_t keys, float* scores, float* shares) {
  const float* const end = scores + (keys * Width * lanes);
  Line<Width> highest;
  Line<Width> sums;
  highest.fill(all(std::numeric_limits<float>::lowest()));
  sums.fill(hn::Zero(singles));
  for (const float* row = scores; row < end; row += Width * lanes) {
    for_each_vector<Width>([&](int i)
                               HWY_ATTR { highest[i] = hn::Max(highest[i], hn::Load(singles, row + (i * lanes))); });
  }
  for (float* row = scores; row < end; row += Width * lanes) {
    for_each_vector<Width>([&](int i) HWY_ATTR {
      const Vector power = exponential(hn::Sub(hn::Load(singles, row + (i * lanes)), highest[i]));
      hn::Store(power, singles, row + (i * lanes));
      sums[i] = hn::Add(sums[i], power);
    });
  }
  for_each_vector<Width>([&](int i) HWY_ATTR {
    const Vector share = hn::IfThenZeroElse(hn::Eq(sums[i], hn::Zero(singles)), hn::Div(all(1), sums[i]));
    hn::StoreU(share, singles, shares + (i * lanes));
  });
}

/// Turns the gradient of those exponentials, with the sums held fixed, into that of the scores.
template <int Width>
void softmax_backward(int64_t keys, const float* powers, const float* shares, float* grads) {
  const int64_t size = keys * Width * lanes;
  Line<Width> means;
  means.fill(hn::Zero(singles));
  for (int64_t row = 0; row < size; row += Width * lanes) {
    for_each_vector<Width>([&](int i) HWY_ATTR {
      const int64_t at = row + (i * lanes);
      means[i] = hn::Add(means[i], hn::Mul(hn::Load(singles, powers + at), hn::Load(singles, grads + at)));
    });
  }
  for_each_vector<Width>([&](int i)
                             HWY_ATTR { means[i] = hn::Mul(means[i], hn::LoadU(singles, shares + (i * lanes))); });
  for (int64_t row = 0; row < size; row += Width * lanes) {
    for_each_vector<Width>([&](int i) HWY_ATTR {
      const int64_t at = row + (i * lanes);
      const Vector centred = hn::Sub(hn::Load(singles, grads + at), means[i]);
      hn::Store(hn::Mul(hn::Load(singles, powers + at), centred), singles, grads + at);
    });
  }
}

/// Some queries of one head, with the keys that they can see.
class Strip {
 public:
  Strip(const Problem& problem, const Buffers& buffers, int64_t sample, int64_t head, int64_t first)
      : problem_(problem), own_(buffers), sample_(sample), head_(head), first_(first) {
    const int64_t length = problem.length_of(sample);
    const int64_t reach = problem.window > 0 ? problem.window - 1 : length;
    count_ = std::min(strip, length - first);
    columns_ = round_up(count_, lanes);
    first_key_ = std::max<int64_t>(first - reach, 0);
    keys_ = std::min(first + count_ + (problem.causal ? 0 : reach), length) - first_key_;
  }

  void forward(const Heads& output) {
    weigh();
    if (problem_.dropout > 0) {
      draw_dropout();
      multiply_each(scores(), own_.weights, own_.dropout_factors);
    }
    prefetch_next_keys(problem_.values);
    sum_over_keys(own_.weights, own_.values);
    for (int64_t query = 0; query < count_; ++query) {
      copy_row(own_.results.at(query), problem_.width, shares_[query], row_of(output, query));
    }
  }

  /// Adds to the gradients of the job's keys and values.
  void backward(const Gradients& gradients, Matrix key_grads, Matrix value_grads) {
    weigh();
    for (int64_t query = 0; query < count_; ++query) {
      copy_row(row_of(gradients.output, query), problem_.width, shares_[query], own_.output_grads.at(query));
    }
    prefetch_next_keys(problem_.values);
    dot_with_keys(own_.output_grads, own_.values, own_.weight_grads);
    if (problem_.dropout > 0) {
      draw_dropout();
      multiply_each(scores(), own_.weight_grads, own_.dropout_factors);
    }
    (columns_ == strip ? softmax_backward<2> : softmax_backward<1>)(keys_, own_.weights, shares_.data(),
                                                                    own_.weight_grads);
    if (problem_.bias != nullptr) add_bias_gradient(gradients.bias);
    if (problem_.soft_cap > 0) multiply_each(scores(), own_.weight_grads, own_.cap_slopes);
    if (problem_.dropout > 0) multiply_each(scores(), own_.weights, own_.dropout_factors);

    prefetch_next_queries(gradients.output);
    sum_over_queries(own_.weights, own_.output_grads, value_grads);
    sum_over_queries(own_.weight_grads, own_.queries, key_grads);
    sum_over_keys(own_.weight_grads, own_.keys);
    for (int64_t query = 0; query < count_; ++query) {
      copy_row(own_.results.at(query), problem_.width, problem_.scale, row_of(gradients.queries, query));
    }
  }

  void clear(const Heads& heads) const {
    for (int64_t query = 0; query < count_; ++query) {
      const Elements row = row_of(heads, query);
      for (int64_t at = 0; at < problem_.width; at += lanes) store(hn::Zero(singles), row, at, Whole());
    }
  }

 private:
  int64_t scores() const { return keys_ * columns_; }
  float* scores_of(int64_t key) const { return own_.weights + (key * columns_); }
  Elements row_of(const Heads& heads, int64_t query) const {
    return problem_.row_of(heads, sample_, head_, first_ - problem_.past + query);
  }

  /// A head's rows lie far apart, so the processor does not fetch them ahead. The next job is likely the next key head,
  /// and each strip fetches that one's rows at its own positions while it multiplies.
  HWY_INLINE void prefetch_next(const Heads& heads, int64_t head, int64_t end) const {
    if (head >= end) return;
    const Elements first = problem_.row_of(heads, sample_, head, first_ - problem_.past);
    for (int64_t row = 0; row < count_; ++row) prefetch_row(first + (row * heads.position_stride), problem_.width);
  }
  HWY_INLINE void prefetch_next_queries(const Heads& heads) const {
    prefetch_next(heads, head_ + problem_.group(), problem_.heads);
  }
  HWY_INLINE void prefetch_next_keys(const Heads& heads) const {
    prefetch_next(heads, (head_ / problem_.group()) + 1, problem_.key_heads);
  }

  /// The dot product of each of the strip's `rows` with each row of `of_keys`. Columns without a query get zeros.
  void dot_with_keys(Matrix rows, Matrix of_keys, float* dots) const {
    std::fill(rows.at(count_), rows.at(columns_), 0.0F);
    const Matrix columns{own_.columns, columns_};
    transpose_into(rows, columns_, problem_.width, columns);
    multiply({.a = of_keys.from(first_key_),
              .b = columns,
              .c = {dots, columns_},
              .rows = keys_,
              .depth = problem_.width,
              .columns = columns_});
  }

  /// Into `results`.
  void sum_over_keys(float* weights, Matrix of_keys) const {
    multiply({.a = Matrix{weights, columns_}.transposed(),
              .b = of_keys.from(first_key_),
              .c = own_.results,
              .rows = count_,
              .depth = keys_,
              .columns = problem_.width});
  }

  void sum_over_queries(float* weights, Matrix rows, Matrix sums) const {
    multiply({.a = {weights, columns_},
              .b = rows,
              .c = sums.from(first_key_),
              .rows = keys_,
              .depth = count_,
              .columns = problem_.width,
              .adds = true});
  }

  /// Fills `queries`, `weights` and `shares_`, and with a soft cap `cap_slopes` too.
  void weigh() {
    for (int64_t query = 0; query < count_; ++query) {
      copy_row(row_of(problem_.queries, query), problem_.width, problem_.scale, own_.queries.at(query));
    }
    prefetch_next_queries(problem_.queries);
    dot_with_keys(own_.queries, own_.keys, own_.weights);
    prefetch_next_keys(problem_.keys);
    if (problem_.soft_cap > 0) cap_scores(scores(), problem_.soft_cap, own_.weights, own_.cap_slopes);
    if (problem_.bias != nullptr) {
      for (int64_t key = 0; key < keys_; ++key) add_row(problem_.bias + bias_index(key), scores_of(key));
    }
    if (problem_.additive_mask.start != nullptr) add_mask();
    if (problem_.mask != nullptr) mask_keys();
    if (problem_.causal) hide_later_than(0);
    if (problem_.window > 0) {
      hide_later_than(problem_.window - 1);
      hide_earlier_than(problem_.window - 1);
    }
    (columns_ == strip ? exponentiate<2> : exponentiate<1>)(keys_, own_.weights, shares_.data());
  }

  void add_row(const float* values, float* sums) const {
    for (int64_t at = 0; at < columns_; at += lanes) add_to(load(values, at, Whole()), sums, at, Whole());
  }

  /// Of the first query's bias for this key. Those of the other queries follow it.
  int64_t bias_index(int64_t key) const {
    return (head_ * problem_.bias_stride()) + problem_.positions - 1 + first_ - (first_key_ + key);
  }

  void add_bias_gradient(float* sums) const {
    float* own = sums + (sample_ * problem_.heads * problem_.bias_stride());
    for (int64_t key = 0; key < keys_; ++key) add_row(own_.weight_grads + (key * columns_), own + bias_index(key));
  }

  void add_mask() const {
    const AdditiveMask& mask = problem_.additive_mask;
    const float* rows = mask.start + (sample_ * mask.sample_stride) + (head_ * mask.head_stride) +
                        (first_ * mask.query_stride) + first_key_;
    for (int64_t column = 0; column < columns_; column += lanes) {
      for_vectors(keys_, [&](int64_t key, auto extent) HWY_ATTR {
        Line<lanes> square;
        for (int64_t i = 0; i < lanes; ++i) {
          square[i] = load(rows + (std::min(column + i, count_ - 1) * mask.query_stride), key, extent);
        }
        transpose(square);
        for (int64_t i = 0; i < std::min(lanes, keys_ - key); ++i) {
          add_to(square[i], scores_of(key + i), column, Whole());
        }
      });
    }
  }

  void mask_keys() const {
    const bool* mask = problem_.mask + (sample_ * problem_.positions) + first_key_;
    for (int64_t key = 0; key < keys_; ++key) {
      if (!mask[key]) std::fill_n(scores_of(key), columns_, masked_score);
    }
  }

  /// `hides` is given how far the key comes after each query.
  void hide(Range keys, const auto& hides) const {
    for (int64_t key = std::max<int64_t>(keys.begin, 0); key < std::min(keys.end, keys_); ++key) {
      for (int64_t at = 0; at < columns_; at += lanes) {
        const Vector lead = hn::Sub(all(static_cast<float>(first_key_ + key - first_ - at)), hn::Iota(singles, 0));
        const Vector score = hn::Load(singles, scores_of(key) + at);
        hn::Store(hn::IfThenElse(hides(lead), all(-HUGE_VALF), score), singles, scores_of(key) + at);
      }
    }
  }

  void hide_later_than(int64_t reach) const {
    hide({first_ + reach + 1 - first_key_, keys_},
         [&](Vector lead) HWY_ATTR { return hn::Gt(lead, all(static_cast<float>(reach))); });
  }

  void hide_earlier_than(int64_t reach) const {
    hide({0, first_ + count_ - 1 - reach - first_key_},
         [&](Vector lead) HWY_ATTR { return hn::Lt(lead, all(static_cast<float>(-reach))); });
  }

  /// The same draws as `dropout_mask` gives for [sample, head, query, key].
  void draw_dropout() const {
    const int64_t positions = problem_.positions;
    const int64_t start = (((((sample_ * problem_.heads) + head_) * positions) + first_) * positions) + first_key_;
    const RandomKey draws = problem_.key;
    const float rate = problem_.dropout;
    const float kept = 1 / (1 - rate);
    const int64_t columns = columns_;
    for (int64_t key = 0; key < keys_; ++key) {
      float* HWY_RESTRICT factors = own_.dropout_factors + (key * columns);
      for (int64_t query = 0; query < columns; ++query) {
        factors[query] = draws.uniform(start + (query * positions) + key) < rate ? 0 : kept;
      }
    }
  }

  const Problem& problem_;
  const Buffers& own_;
  int64_t sample_;
  int64_t head_;
  int64_t first_;  ///< The first query's position.
  int64_t count_;
  int64_t columns_;  ///< One vector or two.
  int64_t first_key_;
  int64_t keys_;
  std::array<float, strip> shares_{};
};

void read_keys_and_values(const Problem& problem, Job job, const Buffers& own) {
  for (int64_t key = 0; key < problem.length_of(job.sample); ++key) {
    copy_row(problem.row_of(problem.keys, job.sample, job.key_head, key), problem.width, 1, own.keys.at(key));
    copy_row(problem.row_of(problem.values, job.sample, job.key_head, key), problem.width, 1, own.values.at(key));
  }
}

int64_t end_of_wanted(const Problem& problem, int64_t sample) {
  int64_t end = problem.length_of(sample);
  if (problem.wanted == nullptr) return end;
  const bool* wanted = problem.wanted + (sample * problem.positions);
  while (end > 0 && !wanted[end - 1]) --end;
  return end;
}

/// The splits take strips in turn, which evens out causal work. A strip that comes after all the wanted queries is not
/// worked on, and gets zeros in `results`.
void for_strips(const Problem& problem, Job job, const Buffers& own, const Heads& results, const auto& work) {
  const int64_t end = end_of_wanted(problem, job.sample);
  int64_t index = 0;
  for (int64_t first = problem.past; first < problem.length_of(job.sample); first += strip) {
    for (int64_t member = 0; member < problem.group(); ++member) {
      if (index++ % problem.splits != job.split) continue;
      Strip some(problem, own, job.sample, (job.key_head * problem.group()) + member, first);
      if (first < end) {
        work(some);
      } else {
        some.clear(results);
      }
    }
  }
}

}  // namespace

void forward(const Problem& problem, Job job, const Heads& output, float* scratch) {
  const Buffers own(problem, scratch);
  read_keys_and_values(problem, job, own);
  for_strips(problem, job, own, output, [&](Strip& some) HWY_ATTR { some.forward(output); });
}

void backward(const Problem& problem, Job job, const Gradients& gradients, float* scratch) {
  const Buffers own(problem, scratch);
  read_keys_and_values(problem, job, own);
  const int64_t length = problem.length_of(job.sample);
  const Matrix key_grads{own.key_grads, problem.width};
  const Matrix value_grads = key_grads.from(length);
  std::fill(key_grads.start, value_grads.at(length), 0.0F);
  for_strips(problem, job, own, gradients.queries,
             [&](Strip& some) HWY_ATTR { some.backward(gradients, key_grads, value_grads); });
  for (int64_t key = 0; key < length; ++key) {
    copy_row(key_grads.at(key), problem.width, 1, problem.row_of(gradients.keys, job.sample, job.key_head, key));
    copy_row(value_grads.at(key), problem.width, 1, problem.row_of(gradients.values, job.sample, job.key_head, key));
  }
}

}  // namespace trainctl::kernels::attention_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::attention_passes {

HWY_EXPORT(forward);
HWY_EXPORT(backward);

void forward(const Problem& problem, Job job, const Heads& output, float* scratch) {
  HWY_DYNAMIC_DISPATCH(forward)(problem, job, output, scratch);
}

void backward(const Problem& problem, Job job, const Gradients& gradients, float* scratch) {
  HWY_DYNAMIC_DISPATCH(backward)(problem, job, gradients, scratch);
}

}  // namespace trainctl::kernels::attention_passes
#endif
