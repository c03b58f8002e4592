#include <cmath>
#include <nlohmann/json.hpp>

#include "base/encoding.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/table.h"
#include "support/support.h"

namespace trainctl::test {

TEST_CASE("times read as in Composer, whose quirks are refused") {
  for (const auto& example : nlohmann::json::parse(contents_of(GOLDEN_DIR "/time.json"))) {
    const std::string text = example["text"];
    CAPTURE(text);
    if (example.contains("error") || example.contains("quirk")) {
      CHECK_THROWS_AS(Time::parse(text), BadValue);
      continue;
    }
    const Time time = Time::parse(text);
    CHECK(time.amount == example["value"].get<double>());
    CHECK(unit_name(time.unit) == example["unit"].get<std::string>());
    CHECK(Time::parse(time.str()) == time);
  }
}

TEST_CASE("wall times add their parts up") {
  CHECK(WallTime::parse("3h50m").seconds == (3 * 3600) + (50 * 60));
  CHECK(WallTime::parse("1.5h").str() == "1h30m");
  CHECK(WallTime::parse("0.25s").str() == "0.25s");
  for (const char* bad : {"", "90", "50m3h", "0s", "-1h", "1h 2m"}) CHECK_THROWS_AS(WallTime::parse(bad), BadValue);
}

TEST_CASE("name templates format as Python's str.format does") {
  const Placeholders values = with_clock(run_placeholders("a"), {.epoch = 2, .batch = 1234});
  CHECK(NameTemplate("{run_name}/ep{epoch}-ba{batch:06d}-{{x}}").fill(values) == "a/ep2-ba001234-{x}");
  CHECK(NameTemplate("{batch:_>6}|{batch:x}|{batch:,}|{run_name:.<3}").fill(values) == "__1234|4d2|1,234|a..");
  CHECK_THROWS_WITH(NameTemplate("{epcoh}").fill(values), ContainsSubstring("did you mean epoch?"));
  CHECK_THROWS_AS(NameTemplate("{run_name:06d}").fill(values), BadValue);
  CHECK_THROWS_AS(NameTemplate("ep{epoch"), BadValue);
}

TEST_CASE("a name template recognises its own names and no others") {
  const Placeholders known = run_placeholders("a");
  for (const char* pattern : {"ep{epoch}-ba{batch}-rank{rank}", "{batch:06d}.pt", "{epoch}/{batch:x}",
                              "{run_name}{batch:>7}", "{sample:,}"}) {
    const NameTemplate name(pattern);
    const std::string filled = name.fill(with_clock(known, {.epoch = 10, .batch = 1234, .sample = 1234567}));
    CHECK(name.matches(filled, known));
    CHECK_FALSE(name.matches(filled + ".bak", known));
  }
  CHECK_FALSE(NameTemplate("ba{batch}-rank{rank}").matches("ba5-rank1", known));
  CHECK_FALSE(NameTemplate("ba{batch}").matches("ba5-copy2", known));
}

TEST_CASE("a random key gives SplitMix64's published sequence") {
  const RandomKey key(1234567);
  CHECK(key.bits(0) == 6457827717110365317U);
  CHECK(key.bits(1) == 3203168211198807973U);
  CHECK(key.bits(2) == 9817491932198370423U);
}

TEST_CASE("a shuffle gives every order equally often") {
  std::map<std::vector<std::int64_t>, int> counts;
  for (std::int64_t i = 0; i < 6000; ++i) {
    std::vector<std::int64_t> items = {0, 1, 2};
    RandomKey(1).with(i).shuffle(items);
    ++counts[items];
  }
  REQUIRE(counts.size() == 6);
  for (const auto& [order, count] : counts) CHECK_THAT(count, WithinAbs(1000, 120));  // Four standard deviations.
}

TEST_CASE("text in any common encoding becomes the same UTF-8") {
  using namespace std::string_literals;
  CHECK(decode_text("\xef\xbb\xbf\xc3\xa9\r\n", "file") == "é\n");
  CHECK(decode_text("\xff\xfe\xe9\0\x3d\xd8\x00\xde"s, "file") == "é😀");
  CHECK(decode_text("\xfe\xff\0\xe9\0\r"s, "file") == "é\n");
  CHECK(decode_text("\xe9\x80\x9f ", "file") == "速 ");
  CHECK(decode_text("\xe9 \x80\x9f", "file") == "é €Ÿ");
  CHECK_FALSE(is_utf8("\xc0\xaf"));
  CHECK_FALSE(is_utf8("\xed\xa0\x80"));
}

TEST_CASE("text is decoded alike wherever its blocks are cut") {
  using namespace std::string_literals;
  for (const std::string& bytes : {"caf\xc3\xa9\r\n\xf0\x9f\x98\x80\r"s,
                                   "\xff\xfe"
                                   "c\0a\0f\0\xe9\0\r\0\n\0\x3d\xd8\x00\xde\r\0"s}) {
    for (std::size_t cut = 4; cut < bytes.size(); ++cut) {
      TextDecoder decoder("file", std::nullopt, std::nullopt);
      const std::string start = decoder.decode(bytes.substr(0, cut), false);
      CHECK(start + decoder.decode(bytes.substr(cut), true) == "café\n😀\n");
    }
  }
}

TEST_CASE("a file that is not committed leaves the old one, and no fragment") {
  const TempFolder folder;
  write_file(folder / "file", "old");
  AtomicFile(folder / "file").write("new");
  CHECK(contents_of(folder / "file") == "old");
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("usable cores respect a container's quota and count sibling threads once") {
  const TempFolder sys;
  CHECK(usable_cores(sys.path()) == std::ssize(allowed_processors()));
  write_file(sys / "fs/cgroup/cpu.max", "150000 100000\n");
  CHECK(usable_cores(sys.path()) == 1);
  write_file(sys / "fs/cgroup/cpu.max", "max 100000\n");
  CHECK(usable_cores(sys.path()) == std::ssize(allowed_processors()));
  for (const int cpu : allowed_processors()) {
    write_file(sys / cat("devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"), "0-255\n");
  }
  CHECK(usable_cores(sys.path()) == 1);
}

TEST_CASE("a CSV cell that looks like a formula stays text, and a negative number stays a number") {
  const Table table{{"name", "value"}, {{{"=1+1"}, Cell::of(-2)}, {{" @a,\"b\""}, {}}}};
  CHECK(table.to_csv() == "name,value\n'=1+1,-2\n\"' @a,\"\"b\"\"\",");
}

TEST_CASE("the memory of a control group is the least that it and its parents allow") {
  const TempFolder folder;
  write_file(folder / "cgroup", "0::/jobs/one\n");
  CHECK(std::isinf(cgroup_memory(folder / "cgroup", folder / "v2", 50)));
  write_file(folder / "v2/jobs/one/memory.max", "max\n");
  write_file(folder / "v2/jobs/memory.max", "1000\n");
  write_file(folder / "v2/memory.max", "2000\n");
  CHECK(cgroup_memory(folder / "cgroup", folder / "v2", 50) == 1050);
  write_file(folder / "v2/jobs/one/memory.swap.max", "0\n");
  CHECK(cgroup_memory(folder / "cgroup", folder / "v2", 50) == 1000);

  // In version 1, a container sees its own group at the top, under the name that the host has for it.
  write_file(folder / "cgroup", "5:cpu:/other\n4:memory:/docker/abc\n");
  write_file(folder / "v1/memory/memory.limit_in_bytes", "700\n");
  write_file(folder / "v1/memory/memory.memsw.limit_in_bytes", "720\n");
  CHECK(cgroup_memory(folder / "cgroup", folder / "v1", 50) == 720);
}

}  // namespace trainctl::test
