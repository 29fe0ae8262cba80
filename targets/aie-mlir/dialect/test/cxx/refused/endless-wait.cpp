// RUN: not merlin compile %s --target aie --emit mlir -o - 2>&1 | FileCheck %s

#include "aie++.hpp"

bool wants_more = false;

int main() {
  aie::device<aie::npu1> d;
  auto t = d.tile<1, 3>();
  const bool more = wants_more;
  // CHECK: endless-wait.cpp:[[#@LINE+1]]:{{[0-9]+}}: the host's code takes over 2000000 steps
  for (;;) if (more) t.buffer<char, 1>();
}
