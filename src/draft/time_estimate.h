#pragma once

#include <string>

namespace trainctl {

// They go by what a core of each kind achieves. Timing one would make two drafts of the same data differ.

/// Operations a second in large matmuls.
double flops_of_one_core();
/// How many times as fast this machine's cores are together.
double speedup_of_all_cores();

/// Such as "about 3 minutes".
std::string rough_duration(double seconds);
/// The same, with "on this machine's 2 cores".
std::string duration_here(double seconds);

}  // namespace trainctl
