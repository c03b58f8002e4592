#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/random.h"
#include "distributed/launch/config.h"
#include "distributed/launch/devices.h"
#include "distributed/launch/placement.h"
#include "distributed/launch/progress.h"
#include "parallel/message_order.h"
#include "support/support.h"

namespace trainctl::test {
namespace {

std::string order_text(const PipelineShape& shape, std::int64_t stage) {
  std::vector<std::string> tasks;
  for (const auto& [is_forward, chunk, microbatch] : pipeline_order(shape, stage)) {
    tasks.push_back(cat(is_forward ? 'F' : 'B',
                        shape.is_interleaved ? std::string(1, static_cast<char>('a' + chunk)) : "", microbatch));
  }
  return join(tasks, " ");
}

/// Sets variables for as long as it lives.
class Variables {
 public:
  explicit Variables(std::map<std::string, std::string> values) : values_(std::move(values)) {
    for (const auto& [name, value] : values_) ::setenv(name.c_str(), value.c_str(), 1);
  }
  Variables(Variables&&) = delete;
  ~Variables() {
    for (const auto& [name, value] : values_) ::unsetenv(name.c_str());
  }

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace

TEST_CASE("stages work in the orders that ColossalAI documents") {
  CHECK(order_text({3, 1, 4}, 0) == "F0 F1 F2 B0 F3 B1 B2 B3");
  CHECK(order_text({3, 1, 4}, 1) == "F0 F1 B0 F2 B1 F3 B2 B3");
  CHECK(order_text({3, 1, 4}, 2) == "F0 B0 F1 B1 F2 B2 F3 B3");
  CHECK(order_text({2, 2, 4, true}, 0) == "Fa0 Fa1 Fb0 Fb1 Fa2 Bb0 Fa3 Bb1 Fb2 Ba0 Fb3 Ba1 Bb2 Bb3 Ba2 Ba3");
  CHECK(order_text({2, 2, 4, true}, 1) == "Fa0 Fa1 Fb0 Bb0 Fb1 Bb1 Fa2 Ba0 Fa3 Ba1 Fb2 Bb2 Fb3 Bb3 Ba2 Ba3");
  CHECK(order_text({2, 2, 2, true}, 1) == "Fa0 Fa1 Fb0 Fb1 Bb0 Bb1 Ba0 Ba1");
}

TEST_CASE("in the order of messages, each comes after all that its sender needs first") {
  std::vector<PipelineShape> shapes;
  for (std::int64_t stages = 2; stages <= 6; ++stages) {
    for (std::int64_t count = 1; count <= 9; ++count) shapes.push_back({stages, 1, count});
    for (std::int64_t chunks = 1; chunks <= 4; ++chunks) {
      for (std::int64_t rounds = 1; rounds <= 3; ++rounds) shapes.push_back({stages, chunks, rounds * stages, true});
    }
  }
  for (const PipelineShape& shape : shapes) {
    const std::vector<PipelineMessage> order = message_order(shape);
    const std::int64_t last_part = (shape.stages * shape.chunks) - 1;
    REQUIRE(std::ssize(order) == 2 * last_part * shape.microbatches);
    const auto position = [&](const PipelineMessage& message) {
      return std::ranges::find(order, message) - order.begin();
    };
    for (std::int64_t stage = 0; stage < shape.stages; ++stage) {
      std::ptrdiff_t latest = -1;
      for (const auto& [is_forward, chunk, microbatch] : pipeline_order(shape, stage)) {
        const std::int64_t part = (chunk * shape.stages) + stage;
        if (part != (is_forward ? 0 : last_part)) latest = std::max(latest, position({is_forward, part, microbatch}));
        if (part == (is_forward ? last_part : 0)) continue;
        const std::ptrdiff_t sent = position({is_forward, is_forward ? part + 1 : part - 1, microbatch});
        REQUIRE(sent > std::exchange(latest, sent));
      }
    }
  }
}

TEST_CASE("a run is stuck when some rank waits and none works, and the rank that is waited for is named") {
  const auto verdict = [](const std::vector<dist::RankProgress>& ranks) {
    const auto failure = dist::find_stuck_ranks(ranks, 300);
    return failure ? split(failure->what(), " for 300 s")[0] : "";
  };
  const dist::RankProgress working{.idle_seconds = 1};
  const dist::RankProgress idle{.idle_seconds = 301};
  const dist::RankProgress in_barrier{.idle_seconds = 301, .collective = "barrier"};
  const auto on_gpu = [](std::int64_t reached) { return dist::RankProgress{301, {true, reached}}; };
  CHECK(verdict({in_barrier, working, idle}).empty());
  CHECK(verdict({idle, idle}).empty());
  CHECK(verdict({in_barrier, idle, in_barrier}) ==
        "rank 1: is stuck: it has done no work and kept ranks 0, 2 waiting in barrier");
  CHECK(verdict({idle, on_gpu(7)}).starts_with("rank 0: is stuck"));
  CHECK(verdict({on_gpu(7), on_gpu(7), on_gpu(6)}).starts_with("rank 2: its GPU is stuck"));
  CHECK(verdict({on_gpu(7), on_gpu(7)}) == "ranks 0, 1: all have been stuck in a collective between GPUs");
}

TEST_CASE("computing counts as work, unless a background thread does it") {
  std::atomic<bool> is_over = false;
  const auto spin = [&] {
    while (!is_over) {
    }
  };
  const auto computes_in_a_while = [] {
    dist::ThreadUsage usage;
    usage.since_last_call();
    std::this_thread::sleep_for(std::chrono::seconds(1));
    return usage.since_last_call().has_computed;
  };
  std::optional<dist::BackgroundThreads> background(std::in_place);
  const std::jthread poller(spin);
  background.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds(500));  // OpenMP's threads spin for a while after other tests.
  CHECK_FALSE(computes_in_a_while());
  const std::jthread worker(spin);
  CHECK(computes_in_a_while());
  is_over = true;
}

TEST_CASE("no other cuts give a cheaper costliest part") {
  for (std::int64_t seed = 0; seed < 200; ++seed) {
    const RandomKey key(seed);
    std::vector<double> costs(static_cast<std::size_t>(3 + key.below(0, 6)));
    for (std::size_t i = 0; i < costs.size(); ++i) {
      costs[i] = static_cast<double>(key.below(static_cast<std::int64_t>(i) + 1, 9));
    }
    const auto costliest = [&](std::size_t first, std::size_t second) {
      std::array<double, 3> sums{};
      for (std::size_t i = 0; i < costs.size(); ++i) sums.at((i >= first ? 1 : 0) + (i >= second ? 1 : 0)) += costs[i];
      return std::ranges::max(sums);
    };
    const std::vector<std::size_t> cuts = balanced_cuts(costs, 3);
    REQUIRE((cuts[0] == 0 && cuts[1] > 0 && cuts[2] > cuts[1] && cuts[2] < costs.size()));
    for (std::size_t second = 2; second < costs.size(); ++second) {
      for (std::size_t first = 1; first < second; ++first) {
        CHECK(costliest(cuts[1], cuts[2]) <= costliest(first, second));
      }
    }
  }
}

TEST_CASE("SLURM's compressed lists give the first host and this node's tasks") {
  CHECK(dist::first_host("a,b") == "a");
  CHECK(dist::first_host("rack[2,4]-n[10-11]x,b") == "rack2-n10x");
  const Variables job({{"SLURM_PROCID", "6"},
                       {"SLURM_NTASKS", "7"},
                       {"SLURM_JOB_NUM_NODES", "4"},
                       {"SLURM_NODEID", "3"},
                       {"SLURM_TASKS_PER_NODE", "2(x3),1"},
                       {"SLURM_JOB_ID", "1230042"},
                       {"SLURM_JOB_NODELIST", "gpu[007-009,012],login"}});
  const dist::Placement place = dist::placement_from_slurm();
  CHECK(std::tuple(place.rank, place.world_size, place.local_world_size, place.address, place.port) ==
        std::tuple(6, 7, 1, "gpu007", 15042));
  CHECK(dist::is_managed());
  const Variables script(std::map<std::string, std::string>{{"ENVIRONMENT", "BATCH"}});
  CHECK_FALSE(dist::is_managed());
}

TEST_CASE("devices are a list of different numbers, counted within those that are visible") {
  CHECK(dist::parse_devices("cpu", "0, 3") == std::vector<std::string>{"0", "3"});
  CHECK(dist::parse_devices("cpu", "4").size() == 1);
  CHECK(dist::parse_devices("cpu", std::nullopt) == std::vector<std::string>{"0"});
  for (const char* bad : {"", "0-3", "-1", "0,00", "a"}) CHECK_THROWS_AS(dist::parse_devices("cpu", bad), Error);
  CHECK_THROWS_WITH(dist::accelerator_to_device("mps"), ContainsSubstring("mps is for Apple's GPUs"));

  const Variables visible(std::map<std::string, std::string>{{"CUDA_VISIBLE_DEVICES", "5,7"}});
  CHECK_THROWS_WITH(dist::check_single_device_visible("gpu"), ContainsSubstring("exactly one"));
  dist::keep_one_gpu_visible(1);
  CHECK(dist::text_variable("CUDA_VISIBLE_DEVICES") == "7");
}

TEST_CASE("the queries follow a replaced config") {
  struct Third final : dist::DistributedConfig {
    int get_rank() const override { return 2; }
  };
  dist::set_config(std::make_unique<Third>());
  CHECK_FALSE(dist::is_rank0());
  dist::set_config(std::make_unique<dist::DistributedConfig>());
  CHECK(dist::is_rank0());
}

}  // namespace trainctl::test
