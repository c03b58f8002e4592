#include "distributed/launch/rendezvous_store.h"

#include <c10/util/Logging.h>

#include <random>
#include <thread>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "distributed/launch/sockets.h"

namespace trainctl::dist {

namespace {

std::shared_ptr<c10d::Store> shared(const c10::intrusive_ptr<c10d::Store>& store) {
  return {store.get(), [store](c10d::Store* /*same*/) {}};
}

std::vector<std::uint8_t> bytes_of(const std::string& text) { return {text.begin(), text.end()}; }

std::string text_of(const std::vector<std::uint8_t>& bytes) { return {bytes.begin(), bytes.end()}; }

/// torchrun's agent keeps the keys of earlier attempts, and its count of restarts differs between nodes and stays the
/// same when a node joins. So rank 0 draws a prefix, and tells it to each rank in answer to a question of this attempt.
std::string prefix_of_attempt(const RendezvousStore& rendezvous, const Placement& place, double timeout) {
  std::string own = cat("trainctl/", unix_microseconds(), '-', std::random_device{}(), '/');
  const auto question_of = [](int rank) { return cat("trainctl/question/", rank); };
  if (place.rank > 0) {
    rendezvous.set(question_of(place.rank), own);
    std::string prefix = rendezvous.multi_get({own + "answer"})[0];
    rendezvous.set(cat(prefix, "heard/", place.rank), "yes");
    return prefix;
  }
  const Stopwatch waited;
  for (int other = 1; other < place.world_size;) {
    if (rendezvous.get(cat(own, "heard/", other))) {
      ++other;
      continue;
    }
    if (waited.seconds() > timeout) throw rendezvous_timeout(other, place, timeout);
    if (const auto question = rendezvous.get(question_of(other))) rendezvous.set(*question + "answer", own);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return own;
}

}  // namespace

Error rendezvous_timeout(int rank, const Placement& place, double timeout) {
  return Error(ExitCode::environment, "rank ", rank, ": did not come within ", timeout, " s; start all ",
               place.world_size, " ranks, or raise dist_timeout");
}

RendezvousStore::RendezvousStore(const Placement& place, double timeout) {
  // c10d would print a stack trace for each failure that is reported here in a line.
  FLAGS_caffe2_log_level = c10::GLOG_FATAL;
  c10d::TCPStoreOptions options{.port = static_cast<std::uint16_t>(place.port),
                                .isServer = place.rank == 0 && !place.is_under_agent,
                                .waitWorkers = false,
                                .timeout = std::chrono::milliseconds(static_cast<std::int64_t>(1000 * timeout))};
  if (options.isServer && (place.address == "127.0.0.1" || place.address == "localhost")) {
    options.masterListenFd = place.listener >= 0 ? place.listener : listen_on_loopback(place.port).socket;
  }
  try {
    const std::string host = place.address == "localhost" ? "127.0.0.1" : place.address;
    const auto server = c10::make_intrusive<c10d::TCPStore>(host, options);
    store_ = shared(server);
    if (place.is_under_agent) {
      store_ = shared(c10::make_intrusive<c10d::PrefixStore>(prefix_of_attempt(*this, place, timeout), server));
    }
  } catch (const c10::Error& error) {
    log::debug(error.what());
    if (options.isServer) {
      throw Error(ExitCode::environment, place.address, ':', place.port,
                  ": rank 0 cannot serve there; name its own machine, and a free port");
    }
    throw Error(ExitCode::environment, place.address, ':', place.port, ": rank 0 did not answer within ", timeout,
                " s; start it, check the address and the firewall, or raise dist_timeout");
  }
}

RendezvousStore RendezvousStore::clone() const { return RendezvousStore(shared(store_->clone())); }

void RendezvousStore::set(const std::string& key, const std::string& text) const { store_->set(key, bytes_of(text)); }

std::string RendezvousStore::set_if_absent(const std::string& key, const std::string& text) const {
  return text_of(store_->compareSet(key, std::vector<std::uint8_t>(), bytes_of(text)));
}

std::optional<std::string> RendezvousStore::get(const std::string& key) const {
  return store_->check({key}) ? std::optional(text_of(store_->get(key))) : std::nullopt;
}

std::vector<std::string> RendezvousStore::multi_get(const std::vector<std::string>& keys) const {
  std::vector<std::string> texts;
  for (const auto& bytes : store_->multiGet(keys)) texts.push_back(text_of(bytes));
  return texts;
}

void RendezvousStore::remove(const std::string& key) const { store_->deleteKey(key); }

}  // namespace trainctl::dist
