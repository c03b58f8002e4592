#include "train/assembly/teacher_inputs.h"

#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/empty.h>

#include "base/error.h"
#include "base/log.h"
#include "core/dataset.h"
#include "core/device.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

constexpr std::string_view teacher_input = "teacher/input/";
constexpr std::string_view teacher_side = "teacher/side/";

class WithTeacherInputs final : public Dataset {
 public:
  WithTeacherInputs(DatasetPtr student, DatasetPtr teacher)
      : student_(std::move(student)), teacher_(std::move(teacher)) {}

  std::int64_t size() const override { return student_->size(); }
  const DataInfo& info() const override { return student_->info(); }
  DataIdentity identify() const override { return student_->identify(); }
  std::int64_t label(std::int64_t index) const override { return student_->label(index); }
  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    return student_->count_tokens(indices);
  }
  SampleOrder shuffled(std::int64_t count, RandomKey key) const override { return student_->shuffled(count, key); }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = student_->gather(indices, augmentation);
    const Batch other = teacher_->gather(indices, augmentation);
    for (std::size_t i = 0; i < other.inputs.size(); ++i) batch.side[cat(teacher_input, i)] = other.inputs[i];
    for (const auto& [name, tensor] : other.side) batch.side[cat(teacher_side, name)] = tensor;
    return batch;
  }

  DatasetPtr fitted_on(std::span<const std::int64_t> indices) const override {
    const DatasetPtr fitted = student_->fitted_on(indices);
    return fitted ? with_teacher_inputs(fitted, teacher_) : nullptr;
  }

 private:
  DatasetPtr student_;
  DatasetPtr teacher_;
};

void require_same_tokens(const DataInfo& student, const ModelNeeds& student_needs, const DataInfo& teacher,
                         const ModelNeeds& teacher_needs) {
  const TokenizerPtr& own = student.text.tokenizer;
  const TokenizerPtr& other = teacher.text.tokenizer;
  bool is_same =
      own && other ? own->size() <= other->size() : student.inputs[0].vocabulary == teacher.inputs[0].vocabulary;
  for (TokenId id = 0; own && other && is_same && id < own->size(); ++id) {
    is_same = own->bytes_of(id) == other->bytes_of(id);
  }
  if (!is_same) {
    throw BadKey("teacher", "has other tokens (", teacher.text.tokenizer_name, ") than the data (",
                 student.text.tokenizer_name,
                 "); give the data its `tokenizer`, or name a teacher of the student's family");
  }
  const std::int64_t length = student.input_shape[0];
  if (teacher_needs.is_for_text && (teacher_needs.positions == 0 || length <= teacher_needs.positions)) return;
  if (!teacher_needs.is_for_text && length == teacher.input_shape[0] && !student_needs.pads_to_longest()) return;
  throw BadKey("teacher", "takes ", teacher_needs.is_for_text ? "at most " : "exactly ",
               teacher_needs.is_for_text ? teacher_needs.positions : teacher.input_shape[0],
               " tokens; set the data's seq_len to that",
               teacher_needs.is_for_text ? "" : ", and use a student of fixed length");
}

/// As [channels, 1, 1...], for samples of this shape.
Tensor by_channel(const std::vector<double>& values, double usual, const std::vector<std::int64_t>& sample) {
  std::vector<std::int64_t> shape(sample.size(), 1);
  shape[0] = std::max<std::int64_t>(std::ssize(values), 1);
  Tensor tensor = at::empty(shape, at::kFloat).fill_(usual);
  std::ranges::copy(values, tensor.data_ptr<float>());
  return tensor;
}

void require_same_inputs(const DataInfo& student, const DataInfo& teacher, bool may_resize) {
  const bool has_channels = may_resize && (student.input_shape[0] == 1 || teacher.input_shape[0] == 3);
  bool is_same = (has_channels || student.input_shape == teacher.input_shape) &&
                 student.has_integer_input() == teacher.has_integer_input() && teacher.kind != DataKind::table &&
                 (student.kind == DataKind::text) == (teacher.kind == DataKind::text) &&
                 std::max<std::size_t>(student.inputs.size(), 1) == std::max<std::size_t>(teacher.inputs.size(), 1);
  for (std::size_t i = 1; is_same && i < student.inputs.size(); ++i) {
    is_same = student.inputs[i].shape == teacher.inputs[i].shape && student.divisor == teacher.divisor;
  }
  if (is_same) return;
  throw BadKey("teacher", "takes ", Codec<DataKind>::write(teacher.kind).text, " samples of shape ",
               shape_text(teacher.input_shape), ", and the data has ", Codec<DataKind>::write(student.kind).text,
               " of ", shape_text(student.input_shape), "; read the data as the teacher's run did");
}

}  // namespace

DatasetPtr with_teacher_inputs(DatasetPtr student, DatasetPtr teacher) {
  return std::make_shared<WithTeacherInputs>(std::move(student), std::move(teacher));
}

Batch teacher_inputs_of(Batch batch) {
  const NamedTensors all = std::exchange(batch.side, {});
  batch.inputs.clear();
  while (all.contains(cat(teacher_input, batch.inputs.size()))) {
    batch.inputs.push_back(all.at(cat(teacher_input, batch.inputs.size())));
  }
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(teacher_side)) batch.side[name.substr(teacher_side.size())] = tensor;
  }
  return batch;
}

std::function<Batch(Batch)> converter_of_inputs(const DataInfo& student, const ModelNeeds& student_needs,
                                                const DataInfo& teacher, const ModelNeeds& teacher_needs) {
  if (student.kind == DataKind::text && teacher.kind == DataKind::text) {
    require_same_tokens(student, student_needs, teacher, teacher_needs);
    return std::identity();
  }
  const bool are_images = student.takes_images() && teacher.takes_images();
  require_same_inputs(student, teacher, are_images);
  if (student.has_integer_input()) return std::identity();
  const std::vector<std::int64_t> shape = teacher.input_shape;
  if (are_images && (student.input_shape[1] != shape[1] || student.input_shape[2] != shape[2])) {
    log::info("the teacher gets the student's images resized to ", shape[1], " by ", shape[2]);
  }
  // Images of any depth go from 0 to 1 before they are standardised.
  const double rescaling = are_images ? 1 : student.divisor / teacher.divisor;
  const Tensor stddev = by_channel(teacher.stddev, 1, shape);
  const Tensor factor = by_channel(student.stddev, 1, shape).mul(rescaling).div(stddev);
  const Tensor offset =
      by_channel(student.mean, 0, shape).mul(rescaling).sub(by_channel(teacher.mean, 0, shape)).div(stddev);
  return [=](Batch batch) {
    Tensor& input = batch.inputs[0];
    input = input.mul(to_device_of(factor, input)).add(to_device_of(offset, input));
    if (!are_images) return batch;
    const std::array size = {shape[1], shape[2]};
    if (!input.sizes().slice(2).equals(size)) input = at::_upsample_bilinear2d_aa(input, size, false);
    input = input.expand({-1, shape[0], -1, -1}).contiguous();
    return batch;
  };
}

}  // namespace trainctl
