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

/// For a rank that has not come to the meeting in time.
Error absence_of(int rank, const Placement& place, double patience);

/// A connection to the key-value store at which the ranks meet. A call blocks while the server does not answer.
class RendezvousStore {
 public:
  /// Rank 0 serves it, unless torchrun's agent does. The others try for `patience` seconds.
  RendezvousStore(const Placement& place, double patience);

  /// For another thread.
  RendezvousStore second_connection() const;

  void post(const std::string& key, const std::string& text) const;
  /// Keeps what was posted first, and returns it.
  std::string post_first(const std::string& key, const std::string& text) const;
  std::optional<std::string> read(const std::string& key) const;
  /// All must have been posted.
  std::vector<std::string> read_all(const std::vector<std::string>& keys) const;
  void remove(const std::string& key) const;

  c10d::Store& store() const { return *store_; }

 private:
  explicit RendezvousStore(std::shared_ptr<c10d::Store> store) : store_(std::move(store)) {}

  std::shared_ptr<c10d::Store> store_;
};

}  // namespace trainctl::dist
