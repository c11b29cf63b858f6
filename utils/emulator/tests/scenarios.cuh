// A scenario is a small program with a flaw that can be switched on. Without it, the program is
// right and checks its own result. `// AT name` marks a line that the flaw's finding must name.
#pragma once

#include <cassert>
#include <map>
#include <string>

inline std::map<std::string, void (*)(bool)> scenarios;

#define SCENARIO(name)                                           \
  void name(bool flawed);                                        \
  const bool name##_is_listed = (scenarios[#name] = name, true); \
  void name(bool flawed)

inline int* zeros(size_t count) {
  int* values;
  cudaMallocManaged(&values, count * sizeof(int));
  memset(values, 0, count * sizeof(int));
  return values;
}

inline void expect(const int* value, int expected) {
  cudaDeviceSynchronize();
  assert(*value == expected);
}

int main(int count, char** arguments) { scenarios.at(arguments[1])(count > 2); }
