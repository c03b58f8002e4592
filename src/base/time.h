#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

namespace trainctl {

enum class Unit : std::uint8_t { epoch, batch, sample, token, duration };

std::string_view unit_name(Unit unit);

/// An amount of training: a whole number of epochs, batches, samples or tokens, or a share of the run.
struct Time {
  double amount = 0;
  Unit unit = Unit::batch;

  static Time parse(std::string_view text);
  std::string str() const;
  std::int64_t count() const { return static_cast<std::int64_t>(amount); }
  bool operator==(const Time&) const = default;
};

constexpr Time operator""_ep(unsigned long long amount) { return {static_cast<double>(amount), Unit::epoch}; }
constexpr Time operator""_ba(unsigned long long amount) { return {static_cast<double>(amount), Unit::batch}; }
constexpr Time operator""_dur(unsigned long long amount) { return {static_cast<double>(amount), Unit::duration}; }

/// The whole part of a product, as decimal arithmetic gives it: 0.58 x 50 is 29, though the doubles make 28.999...
std::int64_t whole_product(double a, double b);

/// Time on the wall clock, written like `3h50m` or `90s`.
struct WallTime {
  double seconds = 0;

  static WallTime parse(std::string_view text);
  std::string str() const;
};

/// How often something happens, in training time or on the wall clock.
struct Interval {
  std::variant<Time, WallTime> length;

  static Interval parse(std::string_view text);
  std::string str() const;
};

}  // namespace trainctl
