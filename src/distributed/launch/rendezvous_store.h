#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "distributed/launch/placement.h"

namespace c10d {
class Store;
}  // namespace c10d

namespace trainctl::dist {

/// For a rank that has not joined the rendezvous in time.
Error rendezvous_timeout(int rank, const Placement& place, double timeout);

/// A connection to c10d's TCPStore, through which the ranks find each other. A call blocks while the server does not
/// answer.
class RendezvousStore {
 public:
  /// Rank 0 serves it, unless torchrun's agent does. The others try for `timeout` seconds.
  RendezvousStore(const Placement& place, double timeout);

  /// For another thread.
  RendezvousStore clone() const;

  void set(const std::string& key, const std::string& text) const;
  /// Keeps what was set first, and returns it.
  std::string set_if_absent(const std::string& key, const std::string& text) const;
  std::optional<std::string> get(const std::string& key) const;
  /// All must have been set.
  std::vector<std::string> multi_get(const std::vector<std::string>& keys) const;
  void remove(const std::string& key) const;

  c10d::Store& store() const { return *store_; }

 private:
  explicit RendezvousStore(std::shared_ptr<c10d::Store> store) : store_(std::move(store)) {}

  std::shared_ptr<c10d::Store> store_;
};

}  // namespace trainctl::dist
