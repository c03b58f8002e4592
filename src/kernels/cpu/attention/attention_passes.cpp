#include "kernels/cpu/attention/attention_passes.h"

#include <algorithm>

#include "kernels/cpu/vector_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::attention_passes::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// The queries that are taken at a time. They lie along the lanes, so the softmax needs no sums across a vector.
constexpr int64_t strip = 2 * lanes;

// Finite, so that a query without any key gives no NaN.
constexpr float masked_score = -1e30F;
constexpr float hidden_score = -2e30F;  ///< Of a key that is later than its query, or outside the window.

struct Matrix {
  float* start;
  int64_t row_stride;
  int64_t column_stride = 1;

  float& at(int64_t row, int64_t column) const { return start[(row * row_stride) + (column * column_stride)]; }
  Matrix transposed() const { return {start, column_stride, row_stride}; }
};

struct MatmulShape {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool adds = false;
};

template <int Rows, int Width>
HWY_INLINE void multiply_tile(MatmulShape size, Matrix a, Matrix b, Matrix c, int64_t first_row, int64_t first_column) {
  Accumulators<Rows, Width> tile;
  for (int64_t i = 0; i < size.depth; ++i) {
    tile.add(&a.at(first_row, i), a.row_stride, b.start + (i * b.row_stride) + first_column, lanes);
  }
  tile.for_each([&](Vector& sum, int64_t row, int64_t column) HWY_ATTR {
    float* place = c.start + ((first_row + row) * c.row_stride) + first_column + (column * lanes);
    hn::StoreU(size.adds ? hn::Add(sum, hn::LoadU(singles, place)) : sum, singles, place);
  });
}

/// The rows of `b` and `c` are dense, and whole vectors long.
HWY_NOINLINE void multiply(MatmulShape size, Matrix a, Matrix b, Matrix c) {
  constexpr int rows = has_32_registers ? 8 : 4;
  for_columns(size.columns, [&](auto width, int64_t column) HWY_ATTR {
    int64_t row = 0;
    for (; row + rows <= size.rows; row += rows) multiply_tile<rows, width>(size, a, b, c, row, column);
    for (; row < size.rows; ++row) multiply_tile<1, width>(size, a, b, c, row, column);
  });
}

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

void add_strip(const float* values, float* sums) {
  for (int64_t lane = 0; lane < strip; lane += lanes) {
    hn::StoreU(hn::Add(hn::LoadU(singles, sums + lane), hn::LoadU(singles, values + lane)), singles, sums + lane);
  }
}

/// Some queries of one head, with the keys that they can see.
class Strip {
 public:
  Strip(const Problem& problem, int64_t job, int64_t member, int64_t first)
      : problem_(problem),
        sample_(job / problem.key_heads),
        key_head_(job % problem.key_heads),
        head_((key_head_ * (problem.heads / problem.key_heads)) + member),
        first_(first) {
    const int64_t length = problem.length_of(sample_);
    const int64_t reach = problem.window > 0 ? problem.window - 1 : length;
    count = std::min(strip, length - first);
    first_key_ = std::max<int64_t>(first - reach, 0);
    keys = std::min(first + count + (problem.causal ? 0 : reach), length) - first_key_;
  }

  Matrix own_rows(Heads heads) const { return rows_of(heads, head_, first_); }
  Matrix key_rows(Heads heads) const { return rows_of(heads, key_head_, first_key_); }

  /// Copies its rows, times `factor`, into the columns of `to`.
  void read_columns(Heads heads, float factor, Matrix to) const {
    const Matrix from = own_rows(heads);
    if (count < strip) std::fill_n(to.start, problem_.width * strip, 0.0F);
    for (int64_t query = 0; query < count; ++query) {
      HWY_UNROLL(8)
      for (int64_t channel = 0; channel < problem_.width; ++channel) {
        to.start[(channel * strip) + query] = factor * from.at(query, channel);
      }
    }
  }

  void clear(Heads heads) const {
    const Matrix rows = own_rows(heads);
    for (int64_t query = 0; query < count; ++query) std::fill_n(&rows.at(query, 0), problem_.width, 0.0F);
  }

  /// Fills `weights`, a row for each key, and with a soft cap `cap_slopes` too. It overwrites `columns`.
  void weigh(Matrix columns, Matrix weights, float* cap_slopes) const {
    read_columns(problem_.queries, problem_.scale, columns);
    multiply({keys, problem_.width, strip}, key_rows(problem_.keys), columns, weights);
    if (problem_.soft_cap > 0) cap_scores(keys * strip, problem_.soft_cap, weights.start, cap_slopes);
    if (problem_.bias != nullptr) {
      for (int64_t key = 0; key < keys; ++key) add_strip(problem_.bias + bias_index(key), &weights.at(key, 0));
    }
    for (int64_t lane = 0; lane < strip; lane += lanes) softmax(weights.start + lane, first_ + lane);
  }

  /// The columns after the last query's hold zeros, as `read_columns` gave them no gradient.
  void add_bias_gradient(Matrix score_grads, float* sums) const {
    float* own = sums + (sample_ * problem_.heads * problem_.bias_stride());
    for (int64_t key = 0; key < keys; ++key) add_strip(&score_grads.at(key, 0), own + bias_index(key));
  }

  /// The same draws as `dropout_mask` gives for [sample, head, query, key].
  void draw_dropout(float* HWY_RESTRICT factors) const {
    const int64_t positions = problem_.positions;
    const int64_t start = ((((sample_ * problem_.heads) + head_) * positions) + first_) * positions;
    const RandomKey draws = problem_.key;
    const float rate = problem_.dropout;
    const float kept = 1 / (1 - rate);
    for (int64_t key = 0; key < keys; ++key) {
      for (int64_t query = 0; query < strip; ++query) {
        factors[(key * strip) + query] =
            draws.uniform(start + (query * positions) + first_key_ + key) < rate ? 0 : kept;
      }
    }
  }

  int64_t count;
  int64_t keys;

 private:
  Matrix rows_of(Heads heads, int64_t head, int64_t position) const {
    return {heads.start + ((problem_.start_of(sample_) + position) * heads.position_stride) + (head * problem_.width),
            heads.position_stride};
  }

  /// Of the first query's bias for this key. Those of the other queries follow it.
  int64_t bias_index(int64_t key) const {
    return (head_ * problem_.bias_stride()) + problem_.positions - 1 + first_ - (first_key_ + key);
  }

  void softmax(float* scores, int64_t first_query) const {
    const Vector lane_numbers = hn::Iota(singles, 0);
    const Vector hidden = hn::Set(singles, hidden_score);
    const Vector window = hn::Set(singles, static_cast<float>(problem_.window));
    const bool* mask = problem_.mask != nullptr ? problem_.mask + (sample_ * problem_.positions) + first_key_ : nullptr;
    Vector highest = hidden;
    for (int64_t key = 0; key < keys; ++key) {
      Vector score =
          mask == nullptr || mask[key] ? hn::Load(singles, scores + (key * strip)) : hn::Set(singles, masked_score);
      const int64_t first_distance = first_query - (first_key_ + key);
      if (problem_.window > 0 || (problem_.causal && first_distance < 0)) {
        const Vector distances = hn::Add(lane_numbers, hn::Set(singles, static_cast<float>(first_distance)));
        if (problem_.causal) score = hn::IfThenElse(hn::Lt(distances, hn::Zero(singles)), hidden, score);
        if (problem_.window > 0) score = hn::IfThenElse(hn::Ge(hn::Abs(distances), window), hidden, score);
      }
      hn::Store(score, singles, scores + (key * strip));
      highest = hn::Max(highest, score);
    }
    Vector sum = hn::Zero(singles);
    for (int64_t key = 0; key < keys; ++key) {
      const Vector power = exponential(hn::Sub(hn::Load(singles, scores + (key * strip)), highest));
      hn::Store(power, singles, scores + (key * strip));
      sum = hn::Add(sum, power);
    }
    const Vector share = hn::Div(hn::Set(singles, 1), sum);
    for (int64_t key = 0; key < keys; ++key) {
      hn::Store(hn::Mul(hn::Load(singles, scores + (key * strip)), share), singles, scores + (key * strip));
    }
  }

  const Problem& problem_;
  int64_t sample_;
  int64_t key_head_;
  int64_t head_;
  int64_t first_;
  int64_t first_key_;
};

/// Matrices with a column for each query of a strip.
struct Scratch {
  Scratch(const Problem& problem, float* start)
      : columns{start, strip},
        weights{start + (problem.width * strip), strip},
        weight_grads{weights.start + (problem.positions * strip), strip},
        factors(weight_grads.start + (problem.positions * strip)),
        cap_slopes(factors + (problem.positions * strip)) {}

  Matrix columns;
  Matrix weights;
  Matrix weight_grads;
  float* factors;
  float* cap_slopes;
};

void multiply_each(int64_t size, float* HWY_RESTRICT values, const float* HWY_RESTRICT factors) {
  for (int64_t i = 0; i < size; ++i) values[i] *= factors[i];
}

/// Turns the weights' gradient into that of the unscaled scores.
void softmax_backward(int64_t keys, const float* weights, float scale, float* weight_grads) {
  for (int64_t lane = 0; lane < strip; lane += lanes) {
    Vector mean = hn::Zero(singles);
    for (int64_t at = lane; at < keys * strip; at += strip) {
      mean = hn::MulAdd(hn::Load(singles, weights + at), hn::Load(singles, weight_grads + at), mean);
    }
    for (int64_t at = lane; at < keys * strip; at += strip) {
      hn::Store(
          hn::Mul(times(scale, hn::Load(singles, weights + at)), hn::Sub(hn::Load(singles, weight_grads + at), mean)),
          singles, weight_grads + at);
    }
  }
}

int64_t end_of_wanted(const Problem& problem, int64_t job) {
  int64_t end = problem.length_of(job / problem.key_heads);
  if (problem.wanted == nullptr) return end;
  const bool* wanted = problem.wanted + (job / problem.key_heads * problem.positions);
  while (end > 0 && !wanted[end - 1]) --end;
  return end;
}

/// A strip that comes after all the wanted queries is not worked on, and gets zeros in `results`.
void for_strips(const Problem& problem, int64_t job, Heads results, const auto& work) {
  const int64_t length = problem.length_of(job / problem.key_heads);
  const int64_t end = end_of_wanted(problem, job);
  for (int64_t member = 0; member < problem.heads / problem.key_heads; ++member) {
    for (int64_t first = 0; first < length; first += strip) {
      const Strip some(problem, job, member, first);
      if (first < end) {
        work(some);
      } else {
        some.clear(results);
      }
    }
  }
}

}  // namespace

void forward(const Problem& problem, int64_t job, Heads output, float* scratch) {
  const Scratch own(problem, scratch);
  for_strips(problem, job, output, [&](const Strip& some) HWY_ATTR {
    some.weigh(own.columns, own.weights, own.cap_slopes);
    if (problem.dropout > 0) {
      some.draw_dropout(own.factors);
      multiply_each(some.keys * strip, own.weights.start, own.factors);
    }
    multiply({some.count, some.keys, problem.width}, own.weights.transposed(), some.key_rows(problem.values),
             some.own_rows(output));
  });
}

void backward(const Problem& problem, int64_t job, const Gradients& gradients, float* scratch) {
  const Scratch own(problem, scratch);
  const int64_t length = problem.length_of(job / problem.key_heads);
  for (const Heads heads : {gradients.keys, gradients.values}) {
    const Matrix sums = Strip(problem, job, 0, 0).key_rows(heads);
    for (int64_t key = 0; key < length; ++key) std::fill_n(&sums.at(key, 0), problem.width, 0.0F);
  }
  for_strips(problem, job, gradients.queries, [&](const Strip& some) HWY_ATTR {
    some.weigh(own.columns, own.weights, own.cap_slopes);
    some.read_columns(gradients.output, 1, own.columns);
    multiply({some.keys, problem.width, strip}, some.key_rows(problem.values), own.columns, own.weight_grads);
    if (problem.dropout > 0) {
      some.draw_dropout(own.factors);
      multiply_each(some.keys * strip, own.weight_grads.start, own.factors);
    }
    softmax_backward(some.keys, own.weights.start, problem.scale, own.weight_grads.start);
    if (problem.bias != nullptr) some.add_bias_gradient(own.weight_grads, gradients.scaled_bias);
    if (problem.soft_cap > 0) multiply_each(some.keys * strip, own.weight_grads.start, own.cap_slopes);
    if (problem.dropout > 0) multiply_each(some.keys * strip, own.weights.start, own.factors);

    const MatmulShape for_keys{some.keys, some.count, problem.width, true};
    multiply(for_keys, own.weights, some.own_rows(gradients.output), some.key_rows(gradients.values));
    multiply(for_keys, own.weight_grads, some.own_rows(problem.queries), some.key_rows(gradients.keys));
    multiply({some.count, some.keys, problem.width}, own.weight_grads.transposed(), some.key_rows(problem.keys),
             some.own_rows(gradients.queries));
  });
}

}  // namespace trainctl::kernels::attention_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::attention_passes {

HWY_EXPORT(forward);
HWY_EXPORT(backward);

void forward(const Problem& problem, std::int64_t job, Heads output, float* scratch) {
  HWY_DYNAMIC_DISPATCH(forward)(problem, job, output, scratch);
}

void backward(const Problem& problem, std::int64_t job, const Gradients& gradients, float* scratch) {
  HWY_DYNAMIC_DISPATCH(backward)(problem, job, gradients, scratch);
}

}  // namespace trainctl::kernels::attention_passes
#endif
