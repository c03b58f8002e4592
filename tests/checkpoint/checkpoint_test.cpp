#include <fstream>

#include "checkpoint/saver.h"
#include "checkpoint/state_capture.h"
#include "checkpoint/tensor_state.h"
#include "parallel/single_process.h"
#include "support/support.h"
#include "support/tensors.h"
#include "support/tied_model.h"

namespace trainctl::test {
namespace {

void store_tensors(const TensorStore& model, Checkpoint& checkpoint) {
  const SingleProcess strategy(1);
  StateCapture(strategy, true).store_model(model, [](const StoreEntry& /*entry*/) { return false; }, checkpoint);
}

Checkpoint tied_checkpoint() {
  Checkpoint checkpoint{.recipe = "seed: 1\n",
                        .run_name = "a",
                        .clock = {.epoch = 1, .batch = 5'000'000'000},
                        .data = {.input_shape = {3}},
                        .state = {{"hook", {{"x", 0.1}}}}};
  store_tensors(gather_tensors(*tied_model(1).root), checkpoint);
  return checkpoint;
}

void overwrite(const fs::path& path, const std::string& bytes) { std::ofstream(path, std::ios::binary) << bytes; }

}  // namespace

TEST_CASE("a tied tensor is stored once, and comes back under both names, from any archive") {
  const TempFolder folder;
  for (const char* name : {"plain", "a.tar", "a.tgz", "a.tar.gz", "a.tar.bz2", "a.tar.lzma", "a.tar.xz"}) {
    CAPTURE(name);
    write_checkpoint(tied_checkpoint(), folder / name);
    fs::rename(folder / name, folder / "renamed");
    const Checkpoint read = read_checkpoint(folder / "renamed");
    CHECK(read.tensors.size() == 4);
    CHECK(read.aliases.at("model.head.weight") == "model.tokens.weight");
    CHECK(read.clock.batch == 5'000'000'000);
    CHECK(read.number("hook", "x") == 0.1);
    const Model model = tied_model(2);
    restore_model(read, name, gather_tensors(*model.root));
    CHECK(model.forward(token_batch(), Mode::eval)[0].equal(tied_model(1).forward(token_batch(), Mode::eval)[0]));
  }
}

TEST_CASE("a checkpoint cut at any length, or with a bit flipped anywhere, is refused as bad data") {
  const TempFolder folder;
  const fs::path path = folder / "checkpoint";
  write_checkpoint(tied_checkpoint(), path);
  const std::string whole = contents_of(path);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at, whole.substr(at, 20));
    overwrite(path, whole.substr(0, at));
    REQUIRE(code_of([&] { read_checkpoint(path); }) == ExitCode::bad_data);

    std::string flipped = whole;
    flipped[at] = static_cast<char>(static_cast<unsigned char>(flipped[at]) ^ (1U << (at % 8)));
    overwrite(path, flipped);
    REQUIRE(code_of([&] { read_checkpoint(path); }) == ExitCode::bad_data);
  }
}

TEST_CASE("weights that are not finite are never written") {
  const TempFolder folder;
  const SaveSettings settings;
  const CheckpointDirectory directory(settings, folder.path(), "a");
  Saver saver(directory, {}, {.before_writing = [] {}, .written = [](const Artifact& /*artifact*/) {}});
  const TensorStore tensors = gather_tensors(*tied_model(1).root);
  tensors[2].tensor.data_ptr<float>()[5] = std::numeric_limits<float>::infinity();
  store_tensors(tensors, saver.snapshot());
  saver.start_writing({.as_newest = true});
  CHECK(code_of([&] { saver.finish(); }) == ExitCode::diverged);
  CHECK(directory.files().empty());
}

}  // namespace trainctl::test
