#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/codec.h"
#include "core/sentence_encoding.h"
#include "core/target_info.h"

namespace trainctl {

enum class DataKind : std::uint8_t { built_in, table, images, tensors, text };
template <>
inline constexpr std::array<std::string_view, 5> enum_names<DataKind> = {"built_in", "table", "images", "tensors",
                                                                         "text"};

enum class Interpolation : std::uint8_t { bilinear, bicubic, nearest, lanczos };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<Interpolation> = {"bilinear", "bicubic", "nearest",
                                                                              "lanczos"};

/// Whether resizing keeps an image's proportions and the centre is cropped, or both sides are resized alike.
enum class CropMode : std::uint8_t { center, squash };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<CropMode> = {"center", "squash"};

/// How all of an image comes to a segmenter or a detector: scaled to fit and padded, stretched, or in tiles as it is.
enum class ImageResize : std::uint8_t { fit, stretch, tiles };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<ImageResize> = {"fit", "stretch", "tiles"};

template <>
inline constexpr std::array<std::string_view, 3> enum_names<TargetTransform> = {"identity", "log", "log1p"};

/// One of the inputs that a sample consists of: an array, a view of an image, or a column that goes by its name.
struct TensorInput {
  std::string name;
  std::vector<std::int64_t> shape;
  bool is_integer = false;
  std::int64_t vocabulary = 0;  ///< One more than the largest integer; 0 if that is not known.
};

class Tokenizer;
struct TableInfo;

struct TextInfo {
  std::string tokenizer_name;
  /// Null for token files that come without one. A checkpoint keeps it among its assets.
  std::shared_ptr<const Tokenizer> tokenizer;
  std::vector<std::string> columns;  ///< Of a table: one, two for a pair, or more with negatives.
  /// Whether prompts go through the tokenizer's chat template. Running text leaves that open.
  std::optional<bool> is_chat;
  std::string chat_template_name;             ///< Of one that has replaced the tokenizer's own.
  std::optional<SentenceEncoding> sentences;  ///< For embeddings.
};

/// What a model and a checkpoint need to know about the data.
struct DataInfo {
  std::vector<std::int64_t> input_shape;  ///< Of one sample.
  TargetInfo target;

  /// An input is (stored value / divisor - mean) / stddev, by channel. Empty lists mean 0 and 1.
  double divisor = 1;
  std::vector<double> mean;
  std::vector<double> stddev;

  DataKind kind = DataKind::built_in;
  std::int64_t samples = 0;  ///< That training had.

  // For a table.
  std::shared_ptr<const TableInfo> table;  ///< Also for labelled text, where it has no features.
  std::vector<std::string> columns;        ///< All of the training file's, to read a file without a header by.
  std::string id;

  // For images.
  std::int64_t resize_size = 0;  ///< Of the shorter side, before the centre is cropped.
  std::optional<std::int64_t> background;
  Interpolation interpolation = Interpolation::bilinear;
  CropMode crop_mode = CropMode::center;
  int bit_depth = 8;
  /// As the image processors of `transformers`: a crop's corner is rounded down, and every filter gives whole values.
  bool rounds_as_transformers = false;
  std::optional<ImageResize> resize;  ///< In place of cropping, for masks and boxes.

  /// Empty for an image with one view, and for a table that is one input.
  std::vector<TensorInput> inputs;
  TextInfo text;

  bool takes_images() const {
    const bool has_their_shape = input_shape.size() == 3 && (input_shape[0] == 1 || input_shape[0] == 3);
    return has_their_shape && (kind == DataKind::images || kind == DataKind::built_in);
  }
  bool has_integer_input() const { return !inputs.empty() && inputs[0].is_integer; }
};

}  // namespace trainctl
