#include "models/vision/transformers/image_processor.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "io/files/json_tree.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

/// In the order of Pillow's numbers.
constexpr std::array pillow_filters = {Interpolation::nearest, Interpolation::lanczos, Interpolation::bilinear,
                                       Interpolation::bicubic};

/// What `transformers` takes for keys that are left out.
Node processor_defaults(const std::string& family) {
  static const Node defaults = parse_json_object(R"({
    "ViT": {"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5},
    "ConvNext": {"size": 384, "resample": 3, "image_mean": 0.5, "image_std": 0.5, "crop_pct": 0.875},
    "Bit": {"size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224,
            "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}})",
                                                 "the image processors' defaults");
  const Node* own = defaults.find(family);
  return own != nullptr ? *own : Node();
}

class ProcessorReader {
 public:
  ProcessorReader(const Node& file, std::string family, std::string place)
      : family_(std::move(family)), place_(std::move(place)) {
    const char* type_key =
        file.find("image_processor_type") != nullptr ? "image_processor_type" : "feature_extractor_type";
    if (const Node* type = file.find(type_key)) {
      family_ = type->text.substr(0, std::min(type->text.find("ImageProcessor"), type->text.find("FeatureExtractor")));
    }
    keys_ = processor_defaults(family_);
    if (keys_.is(Node::Kind::null)) {
      refuse(type_key, cat("only ViT's, BiT's and ConvNeXt's are built in, and not ", family_, "'s"));
    }
    for (const Node& value : file.children) {
      if (!value.is(Node::Kind::null)) keys_.set(value.key, value);
    }
  }

  DataInfo read(std::int64_t channels) {
    DataInfo images{.input_shape = {channels}, .kind = DataKind::images, .rounds_as_transformers = true};
    if (!take("do_resize", true)) refuse("do_resize", "images must be resized");
    if (!take("do_rescale", true)) refuse("do_rescale", "values must go from 0 to 1");
    if (std::abs((255 * take("rescale_factor", 1.0 / 255)) - 1) > 1e-6) refuse("rescale_factor", "must be 1/255");
    if (take("do_pad", false)) refuse("do_pad", "padding is not built in");
    read_sizes(images);

    const auto filter = take<std::int64_t>("resample", 0);
    if (filter < 0 || filter >= std::ssize(pillow_filters)) refuse("resample", "only the filters 0 to 3 are built in");
    images.interpolation = pillow_filters.at(static_cast<std::size_t>(filter));

    const bool normalises = take("do_normalize", true);
    images.mean = take_statistic("image_mean", channels, normalises, 0);
    images.stddev = take_statistic("image_std", channels, normalises, 1);
    if (std::ranges::min(images.stddev) <= 0) refuse("image_std", "must be above 0");

    for (const Node& value : keys_.children) {
      const bool is_idle =
          is_among(value.key, {"image_processor_type", "feature_extractor_type", "processor_class", "do_convert_rgb",
                               "data_format", "device", "disable_grouping", "input_data_format", "return_tensors"});
      if (!is_idle && !value.key.starts_with('_')) refuse(value.key, "is not known, and may change the images");
    }
    return images;
  }

 private:
  /// Both sides, or the shorter one alone.
  struct Size {
    std::int64_t height = 0;
    std::int64_t width = 0;
    bool is_shorter_side = false;
  };

  [[noreturn]] void refuse(std::string_view key, std::string_view cause) const {
    throw Error(ExitCode::bad_data, place_, ": ", key, ": ", cause,
                "; change it in a copy of the folder, or use an exported model");
  }

  template <class T>
  T decode(std::string_view key, const Node& value) const {
    try {
      return Codec<T>::read(value);
    } catch (const BadValue& error) {
      refuse(key, error.what());
    }
  }

  template <class T>
  T take(std::string_view key, T otherwise) {
    if (const Node* value = keys_.find(key)) otherwise = decode<T>(key, *value);
    keys_.erase(key);
    return otherwise;
  }

  std::vector<double> take_statistic(std::string_view key, std::int64_t channels, bool is_used, double neutral) {
    std::vector<double> values = take<std::vector<double>>(key, {});
    if (!is_used) values = {neutral};
    if (values.size() == 1) values.resize(static_cast<std::size_t>(channels), double{values[0]});
    if (std::ssize(values) != channels) refuse(key, "does not have a value for each channel");
    return values;
  }

  Size take_size(std::string_view key, bool number_is_square) {
    Node written = keys_.find(key) != nullptr ? *keys_.find(key) : Node();
    keys_.erase(key);
    std::erase_if(written.children, [](const Node& part) { return part.is(Node::Kind::null); });
    const auto side = [&](const Node* value) {
      const std::int64_t pixels = value != nullptr ? decode<std::int64_t>(key, *value) : 0;
      if (pixels < 1 || pixels > 16384) refuse(key, "is no number of pixels, height and width, or shortest_edge");
      return pixels;
    };
    if (written.children.size() == 2) return {side(written.find("height")), side(written.find("width"))};
    const bool is_number = written.children.size() != 1;
    const std::int64_t pixels = side(is_number ? &written : written.find("shortest_edge"));
    return {pixels, pixels, !(is_number && number_is_square)};
  }

  void read_sizes(DataInfo& images) {
    Size resized = take_size("size", take("default_to_square", family_ == "ViT"));
    Size cropped = resized;
    const bool crops = take("do_center_crop", false);
    if (family_ == "ConvNext") {
      if (!resized.is_shorter_side || crops) refuse("size", "ConvNeXt's processor takes a shortest_edge alone");
      const double share = take("crop_pct", 1.0);
      if (const bool is_supported = share >= 0.1 && share <= 1; !is_supported) {
        refuse("crop_pct", "must be from 0.1 to 1");
      }
      // From this size on, it squashes the whole image.
      resized.is_shorter_side = resized.height < 384;
      if (resized.is_shorter_side) {
        resized.height = static_cast<std::int64_t>(static_cast<double>(resized.height) / share);
      }
      resized.width = resized.height;
    } else if (crops) {
      cropped = take_size("crop_size", true);
    } else if (resized.is_shorter_side) {
      refuse("do_center_crop", "without it, images differ in size");
    }
    keys_.erase("crop_size");

    images.input_shape.insert(images.input_shape.end(), {cropped.height, cropped.width});
    images.resize_size = std::min(resized.height, resized.width);
    images.crop_mode = resized.is_shorter_side ? CropMode::center : CropMode::squash;
    const bool keeps_proportions = resized.height * cropped.width == resized.width * cropped.height;
    if (images.resize_size < std::min(cropped.height, cropped.width) ||
        !(resized.is_shorter_side || keeps_proportions)) {
      refuse("crop_size", "is larger than size, or has other proportions");
    }
  }

  std::string family_;
  std::string place_;
  Node keys_;  ///< Those that are not yet read.
};

Node sides_node(std::int64_t height, std::int64_t width) {
  Node size = Node::of(Node::Kind::mapping);
  size.set("height", Node::scalar(cat(height)));
  size.set("width", Node::scalar(cat(width)));
  return size;
}

}  // namespace

DataInfo read_image_processor(Repository& repository, const std::string& usual_family, std::int64_t channels) {
  const std::string place = cat(repository.name(), '/', image_processor_file);
  return ProcessorReader(read_json_object(repository.get(image_processor_file), place), usual_family, place)
      .read(channels);
}

Node image_processor_settings(const DataInfo& data) {
  const auto channels = static_cast<std::size_t>(data.input_shape[0]);
  const std::int64_t height = data.input_shape[1];
  const std::int64_t width = data.input_shape[2];
  const std::int64_t side = std::min(height, width);
  const std::int64_t resized = std::max(side, data.resize_size);
  Node size = Node::of(Node::Kind::mapping);
  size.set("shortest_edge", Node::scalar(cat(resized)));
  if (data.crop_mode == CropMode::squash) size = sides_node(height * resized / side, width * resized / side);

  // BiT's processor can express each of these.
  Node settings = Node::of(Node::Kind::mapping);
  settings.set("image_processor_type", Node::string("BitImageProcessor"));
  settings.set("size", std::move(size));
  settings.set("crop_size", sides_node(height, width));
  const auto filter = std::ranges::find(pillow_filters, data.interpolation) - pillow_filters.begin();
  settings.set("resample", Node::scalar(cat(filter)));
  settings.set("do_convert_rgb", Codec<bool>::write(channels == 3));
  settings.set("image_mean",
               Codec<std::vector<double>>::write(data.mean.empty() ? std::vector(channels, 0.0) : data.mean));
  settings.set("image_std",
               Codec<std::vector<double>>::write(data.stddev.empty() ? std::vector(channels, 1.0) : data.stddev));
  return settings;
}

}  // namespace trainctl
