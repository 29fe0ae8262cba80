// Defines the markers of aie++.hpp for a program that runs: as plain C++, or as the host code beside emulated cores.
#pragma once

#include <cstddef>

namespace aie::runtime {

struct device;
struct channel;
enum port { produce, consume };

} // namespace aie::runtime

#ifdef AIE_EMULATED
#include "emulated.hpp"
#else
#include "plain.hpp"
#endif

namespace aie::runtime {

struct tile_handle {
  device *owner;
  int column, row;
};

struct end_handle {
  channel *fifo;
  port side;
};

// The type as which the gate compares and shows a buffer.
inline const char *element_name(char kind, std::size_t bytes) {
  if (kind == 'f') return bytes == 2 ? "f16" : bytes == 4 ? "f32" : "f64";
  if (kind == 'i') return bytes == 1 ? "i8" : bytes == 2 ? "i16" : bytes == 4 ? "i32" : "i64";
  return kind == 'b' ? "bf16" : "u8";
}

extern "C" {

// Nothing is freed: the buffers are compared when the program exits.
inline void *aie_device(int) noexcept { return make_device(); }

inline void *aie_tile(void *owner, int column, int row) noexcept {
  return new tile_handle{static_cast<device *>(owner), column, row};
}

inline void *aie_buffer(void *tile, char kind, std::size_t element_bytes, std::size_t count) noexcept {
  const auto [owner, column, row] = *static_cast<tile_handle *>(tile);
  return make_buffer(owner, column, row, element_bytes * count, element_name(kind, element_bytes));
}

inline void *aie_channel(void *from, void *to, char, std::size_t element_bytes, std::size_t count,
                         std::size_t depth) noexcept {
  const tile_handle &a = *static_cast<tile_handle *>(from), &b = *static_cast<tile_handle *>(to);
  channel *fifo = make_channel(a.owner, a.column, a.row, b.column, b.row, element_bytes * count, depth);
  return new end_handle[]{{fifo, produce}, {fifo, consume}};
}

inline void aie_program(void *tile, void (*entry)(void *), void *closure) noexcept {
  program(static_cast<tile_handle *>(tile)->owner, entry, closure);
}

inline void aie_run(void *owner) noexcept { run(static_cast<device *>(owner)); }

inline void *aie_acquire(void *ends, int side, std::size_t count) noexcept {
  end_handle *end = static_cast<end_handle *>(ends) + side;
  acquire(end->fifo, end->side, count);
  return end;
}

inline void *aie_object(void *view, std::size_t index) noexcept {
  const end_handle *end = static_cast<end_handle *>(view);
  return object(end->fifo, end->side, index);
}

inline void *aie_only_object(void *view) noexcept { return aie_object(view, 0); }

inline void aie_release(void *ends, int side, std::size_t count) noexcept {
  const end_handle *end = static_cast<end_handle *>(ends) + side;
  release(end->fifo, end->side, count);
}

} // extern "C"

} // namespace aie::runtime
