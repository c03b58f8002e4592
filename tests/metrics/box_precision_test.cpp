#include "metrics/box_precision.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/support.h"

namespace trainctl::test {

namespace {

nlohmann::json golden_boxes() { return nlohmann::json::parse(contents_of(GOLDEN_DIR "/boxes.json")); }

std::vector<Detection> detections_in(const nlohmann::json& image) {
  std::vector<Detection> found;
  for (const auto& row : image["found"]) found.push_back({{row[0], row[1], row[2], row[3]}, row[4], row[5]});
  return found;
}

}  // namespace

TEST_CASE("average precisions equal pycocotools', with crowds and ignored boxes") {
  const nlohmann::json golden = golden_boxes();
  std::vector<MatchedDetection> all;
  std::vector<double> counts(3);
  for (const auto& image : golden["images"]) {
    std::vector<TrueBox> truth;
    for (const auto& row : image["truth"]) {
      truth.push_back({{row[0], row[1], row[2], row[3]}, row[4], row[5] == 1, row[6] == 1});
      if (row[5] == 0 && row[6] == 0) ++counts[row[4]];
    }
    std::ranges::copy(match_detections(detections_in(image), truth), std::back_inserter(all));
  }
  const auto precisions = average_precisions(all, counts);
  for (std::size_t threshold = 0; threshold < iou_threshold_count; ++threshold) {
    CHECK_THAT(precisions[0][threshold], WithinAbs(golden["precisions"][0][threshold], 1e-12));
    CHECK_THAT(precisions[1][threshold], WithinAbs(golden["precisions"][1][threshold], 1e-12));
    CHECK(std::isnan(precisions[2][threshold]));
  }
}

TEST_CASE("a crowd takes any number of detections, and an ignored box takes one") {
  const BoundingBox box{0, 0, 10, 10};
  const std::vector<Detection> found = {{box, 0, 0.9F}, {box, 0, 0.8F}};
  const auto in_crowd = match_detections(found, std::vector<TrueBox>{{.box = {0, 0, 90, 90}, .is_crowd = true}});
  CHECK(in_crowd[0].ignored == 0x3ff);
  CHECK(in_crowd[1].ignored == 0x3ff);
  const auto on_ignored = match_detections(found, std::vector<TrueBox>{{.box = box, .is_ignored = true}});
  CHECK(on_ignored[0].ignored == 0x3ff);
  CHECK(on_ignored[1].ignored == 0);
  CHECK(on_ignored[1].matched == 0);
}

TEST_CASE("only an image's best 100 detections of each class count") {
  std::vector<Detection> found(150, {{0, 0, 1, 1}, 0, 0.5F});
  found.push_back({{0, 0, 1, 1}, 1, 0.1F});
  CHECK(match_detections(found, {}).size() == 101);
}

TEST_CASE("suppression keeps the boxes that torchvision keeps") {
  const nlohmann::json golden = golden_boxes();
  for (const auto& image : golden["images"]) {
    const std::vector<Detection> found = detections_in(image);
    const std::vector<Detection> kept = suppress_overlaps(found, 0.5F, 100);
    REQUIRE(kept.size() == image["kept"].size());
    for (std::size_t i = 0; i < kept.size(); ++i) CHECK(kept[i].box == found[image["kept"][i]].box);
    CHECK(suppress_overlaps(found, 0.5F, 1).size() == 1);
  }
}

}  // namespace trainctl::test
