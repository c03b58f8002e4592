#include "inference/sample_inputs.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>

#include "base/encoding.h"
#include "core/table_info.h"
#include "io/images/drawing.h"
#include "io/images/mask.h"
#include "io/tabular/dates.h"
#include "objectives/dense/pictures.h"
#include "objectives/dense/prior_boxes.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

std::string cell_text(const Feature& feature, std::span<const float> inputs) {
  if (feature.type == ColumnType::category) {
    const auto one_hot = std::ranges::find(inputs, 1.0F) - inputs.begin();
    const auto place = static_cast<std::size_t>(feature.is_coded ? std::llround(inputs[0]) - 1 : one_hot);
    return place < feature.categories.size() ? feature.categories[place] : "(rare or new)";
  }
  if (feature.flags_blanks && inputs[1] == 1) return "";
  const double value = (inputs[0] * feature.stddev) + feature.mean;
  if (feature.type == ColumnType::date) return date_text(std::round(value * 24) / 24);
  return without_noise(value, feature.stddev);
}

void show_row(const Tensor& input, const TableInfo& table, ShownSample& shown) {
  std::span rest(input.const_data_ptr<float>(), static_cast<std::size_t>(input.numel()));
  for (const Feature& feature : table.features) {
    const auto width = static_cast<std::size_t>(feature.width());
    if (!feature.part && width > 0) shown.fields.emplace_back(feature.name, cell_text(feature, rest.first(width)));
    rest = rest.subspan(width);
  }
}

Tensor pixels_in(const Image& image) {
  return at::from_blob(image.pixels.get(), {image.box.height, image.box.width, 3}, at::kByte);
}

/// Of pixels as [3, height, width] from 0 to 255. It is small enough for a page to hold many.
std::string thumbnail(Tensor pixels) {
  constexpr std::int64_t longest_side = 640;
  const std::int64_t shrinking = (std::max(pixels.size(1), pixels.size(2)) + longest_side - 1) / longest_side;
  pixels = at::avg_pool2d(pixels.to(at::kFloat), shrinking, shrinking, 0, true);
  const Image image(pixels.size(2), pixels.size(1));
  pixels_in(image).copy_(pixels.round().clamp(0, 255).permute({1, 2, 0}));
  return encode_png(image);
}

std::string thumbnail(const Image& image) { return thumbnail(pixels_in(image).permute({2, 0, 1})); }

std::string input_picture(const Tensor& input, const DataInfo& data) {
  const Tensor pixels = input.to(at::kFloat).clone();
  for (std::size_t channel = 0; channel < data.mean.size() && channel < data.stddev.size(); ++channel) {
    pixels[static_cast<std::int64_t>(channel)].mul_(data.stddev[channel]).add_(data.mean[channel]);
  }
  if (data.bit_depth == 16) pixels.div_(pixels.max().clamp_min(1e-9));
  return thumbnail(pixels.mul(255).expand({3, -1, -1}));
}

void draw_truth(Image& picture, const Batch& batch, const TargetInfo& target) {
  const WholeImage& image = batch.images[0];
  if (target.kind == TargetKind::masks) {
    const Tensor mask = image.read_mask().to(at::kLong).contiguous();
    draw_mask(picture, {mask.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(mask.numel())},
              target.noted_number("background"));
    return;
  }
  const float across = static_cast<float>(image.width) / static_cast<float>(image.shown_width);
  const float down = static_cast<float>(image.height) / static_cast<float>(image.shown_height);
  std::vector<Detection> boxes;
  for (const BoxRow& row : true_boxes(batch, 0)) {
    boxes.push_back({.box = {row.left * across, row.top * down, row.right * across, row.bottom * down},
                     .label = static_cast<std::int64_t>(row.label),
                     .score = 1});
  }
  draw_detections(picture, boxes, target.names);
}

}  // namespace

std::string without_noise(double value, double spread) {
  const double unit = std::pow(10, std::ceil(std::log10(2e-6 * std::max(spread, 1e-30))));
  return significant((std::round(value / unit) * unit) + 0.0, 15);
}

std::string decoded_text(const Tensor& ids, const Tokenizer& tokenizer) {
  const SpecialTokens& special = tokenizer.special();
  const Tensor dense = ids.to(at::kLong).contiguous();
  std::string text;
  for (const std::int64_t id :
       std::span(dense.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(dense.numel()))) {
    const auto token = static_cast<TokenId>(id);
    const bool is_padding = token == special.padding && token != special.end;
    if (id >= 0 && id < tokenizer.size() && !is_padding) text += tokenizer.bytes_of(token);
  }
  return valid_utf8(text);
}

void show_input(const Batch& batch, const DataInfo& data, ShownSample& shown) {
  const Tensor input = batch.inputs[0][0].contiguous();
  if (data.kind == DataKind::table && data.inputs.empty()) {
    show_row(input, *data.table, shown);
  } else if (data.kind == DataKind::text && data.text.tokenizer) {
    shown.fields.emplace_back("text", trim(decoded_text(input, *data.text.tokenizer)));
  } else if (data.takes_images()) {
    shown.pictures.emplace_back("", input_picture(input, data));
  }
}

void show_overlays(const ImagePredictor& predictor, const Tensors& outputs, const Batch& batch, const DataInfo& data,
                   ShownSample& shown) {
  if (!data.takes_images()) return;
  Image picture = picture_of(batch.images[0]);
  draw_truth(picture, batch, data.target);
  shown.pictures.emplace_back("true", thumbnail(picture));
  const std::string found = predictor.predict_images(outputs, batch, {.draws = true}).pictures.at(0);
  shown.pictures.emplace_back("predicted", thumbnail(EncodedImage(found).decode({})));
}

}  // namespace trainctl
