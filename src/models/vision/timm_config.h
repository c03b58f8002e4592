#pragma once

#include <span>

#include "base/error.h"
#include "core/data_info.h"

namespace trainctl {

/// The asset that keeps the pretrained weights' config, so that a checkpoint's model is built as it was.
inline constexpr const char* timm_source_config = "source_config.json";

/// The config.json that goes with timm's weights. Each of its keys is obeyed, changes nothing, or is refused.
class TimmConfig {
 public:
  /// `place` is for errors, which count as bad data.
  TimmConfig(Node whole, std::string place);

  const Node& whole() const { return whole_; }
  const std::string& architecture() const { return architecture_; }
  const DataInfo& images() const { return images_; }
  /// In the order of the head's outputs. Empty if it names none.
  const std::vector<std::string>& labels() const { return labels_; }

  /// Reads one of `model_args`, which then counts as obeyed.
  template <class T>
  std::optional<T> take_argument(std::string_view name) {
    const std::optional<T> value = read<T>(arguments_, name);
    arguments_.erase(name);
    return value;
  }

  /// The same for a share that is dropped. 0 if there is none.
  double take_rate(std::string_view name);

  /// Throws unless the arguments that are left describe the model that is built. Its own are in the first of `built`
  /// that has them, or else are timm's defaults.
  void require_arguments_of(std::span<const Node> built) const;

  /// Adds its licence, its papers and its labels' descriptions to the config of an export.
  void carry_into(Node& config) const;

  [[noreturn]] void refuse(std::string_view key, std::string_view cause) const;

 private:
  template <class T>
  std::optional<T> read(const Node& mapping, std::string_view key) const {
    const Node* value = mapping.find(key);
    if (value == nullptr || value->is(Node::Kind::null)) return std::nullopt;
    try {
      return Codec<T>::read(*value);
    } catch (const BadValue& error) {
      refuse(key, error.what());
    }
  }

  void require_known_keys() const;
  void read_images();
  void read_labels();

  Node whole_;
  std::string place_;
  Node settings_;  ///< `pretrained_cfg`, with the top-level keys over it.
  Node arguments_ = Node::of(Node::Kind::mapping);
  std::string architecture_;
  DataInfo images_;
  std::vector<std::string> labels_;
};

/// The `pretrained_cfg` with which timm prepares images as `data` says.
Node timm_image_settings(const DataInfo& data);

}  // namespace trainctl
