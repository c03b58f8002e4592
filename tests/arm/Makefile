# The kernels' tests for Arm, run by tools/helpers/test_on_arm. The other libraries that Meson asks for have no build here.

CXX := $(COMPILER)/bin/aarch64-conda-linux-gnu-g++
SOURCES := $(filter-out %/onednn.cpp,$(shell cd .. && find src/kernels tests/kernels -name '*.cpp')) \
  $(addprefix src/,base/files.cpp base/machine.cpp base/text.cpp core/autocast.cpp core/device.cpp core/snapshot.cpp \
    core/tensor_source.cpp nn/layers/column_embedding.cpp nn/layers/weighted_layers.cpp)
CXXFLAGS := -std=c++20 -fopenmp -ffunction-sections -DNDEBUG -DHWY_SHARED_DEFINE -MMD -I../src -I../tests -I. \
  -isystem $(TORCH)/include -isystem $(LIBRARIES)/include -isystem $(COMPILER)/include/catch2 -idirafter $(HEADERS)
CATCH_HEADERS := $(addprefix catch2/,catch_test_macros.hpp generators/catch_generators.hpp generators/catch_generators_range.hpp \
  matchers/catch_matchers_floating_point.hpp matchers/catch_matchers_string.hpp)

kernel_tests: $(SOURCES:.cpp=.o) main.o
	$(CXX) -o $@ $^ -fopenmp -Wl,--gc-sections -L$(TORCH)/lib -L$(LIBRARIES)/lib -ltorch_cpu -lc10 -lhwy -ldl \
	  -Wl,-rpath,$(TORCH)/lib:$(LIBRARIES)/lib -Wl,--disable-new-dtags -Wl,--allow-shlib-undefined

src/%.o: ../src/%.cpp
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -O2 -fno-math-errno -fno-trapping-math -c $< -o $@

tests/%.o: ../tests/%.cpp $(CATCH_HEADERS)
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -DGOLDEN_DIR='"$(abspath ../tests/golden)"' -c $< -o $@

main.o:
	$(CXX) $(CXXFLAGS) -DCATCH_CONFIG_MAIN -x c++ -c $(COMPILER)/include/catch2/catch.hpp -o $@

# Catch2 2 under the names of Catch2 3.
$(CATCH_HEADERS):
	mkdir -p $(@D)
	printf '#include <catch.hpp>\n#define ContainsSubstring Contains\n' >$@

-include $(SOURCES:.cpp=.d)
