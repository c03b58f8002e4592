#pragma once

#include <array>
#include <memory>
#include <optional>

#include "config/fields.h"
#include "remote/object_store.h"

namespace trainctl {

enum class Provider : std::uint8_t { s3, google_storage, local };

template <>
inline constexpr std::array<std::string_view, 3> enum_names<Provider> = {"s3", "google_storage", "local"};

struct ObjectStoreHparams final : Hparams {
  Provider provider = Provider::s3;
  fs::path container;
  std::optional<std::string> key_environ;
  std::optional<std::string> secret_environ;
  std::optional<std::string> region;
  std::optional<std::string> host;
  std::optional<std::int64_t> port;
  Node extra_init_kwargs = Node::of(Node::Kind::mapping);

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  /// Reads the credentials from the environment. A request is repeated up to `retries` times.
  std::unique_ptr<ObjectStore> connect(std::int64_t retries, OnSignal on_signal = OnSignal::stop) const;

 private:
  std::string endpoint() const;
};

}  // namespace trainctl
