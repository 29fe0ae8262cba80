// Host and AI Engine code in one C++ file. Tiles, buffers and channels are handles: a copy names the same thing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

// Every construct is a call to one of these markers. Extraction reads the calls; the runtime defines them.
extern "C" {
void *aie_device(int model) noexcept;
void *aie_tile(void *device, int column, int row) noexcept;
void *aie_buffer(void *tile, char kind, std::size_t element_bytes, std::size_t count) noexcept;
void *aie_channel(void *from, void *to, char kind, std::size_t element_bytes, std::size_t count,
                  std::size_t depth) noexcept;
void aie_program(void *tile, void (*entry)(void *), void *closure) noexcept;
void aie_run(void *device) noexcept;
void *aie_acquire(void *channel, int port, std::size_t count) noexcept;
void *aie_object(void *view, std::size_t index) noexcept;
void *aie_only_object(void *view) noexcept;
void aie_release(void *channel, int port, std::size_t count) noexcept;
}

namespace aie {

enum model { npu1 };

namespace detail {

enum port { produce, consume };

// Integer, float, brain float, or a record, which the design holds as bytes.
template <typename T> constexpr char kind() {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>,
                "tile memory holds plain data; use numbers, or structs and arrays of numbers");
  static_assert(alignof(T) <= 32, "tile memory is aligned to 32 bytes; ask for no more");
#ifdef __clang__
  if (std::is_same_v<T, __bf16>) return 'b';
  if (std::is_same_v<T, _Float16>) return 'f';
#endif
  if (std::is_same_v<T, float> || std::is_same_v<T, double>) return 'f';
  return (std::is_integral_v<T> || std::is_enum_v<T>) && sizeof(T) <= 8 ? 'i' : 'r';
}

template <typename Code> void enter(void *closure) {
  const Code &code = *static_cast<Code *>(closure);
  if constexpr (requires { code(); }) {
    code();
  } else {
    // A mutable lambda starts every run from what it captured.
    Code copy = code;
    copy();
  }
}

} // namespace detail

// `Size` elements in a tile's memory, zero at first.
template <typename T, std::size_t Size> class buffer {
  static_assert(Size > 0, "a buffer needs at least one element");
  T *elements;

public:
  using value_type = T;
  using storage_t = T[Size];

  explicit buffer(void *memory) : elements(static_cast<T *>(memory)) {}

  static constexpr std::size_t size() { return Size; }
  T *data() const { return elements; }
  T *begin() const { return elements; }
  T *end() const { return elements + Size; }
  // A template, so that no type of index makes it ambiguous with the conversion below.
  template <typename Index> T &operator[](Index index) const { return elements[index]; }
  operator storage_t &() const { return *reinterpret_cast<storage_t *>(elements); }
};

// Holds some objects of a channel, each an array of `Size` elements, and releases them when it goes out of scope.
template <typename T, std::size_t Size> class accessor {
  void *channel;
  detail::port port;
  std::size_t count;
  void *view;

public:
  using object_t = T[Size];

  accessor(void *channel, detail::port port, std::size_t count)
      : channel(channel), port(port), count(count), view(aie_acquire(channel, port, count)) {}
  accessor(const accessor &) = delete;
  accessor &operator=(const accessor &) = delete;
  ~accessor() { aie_release(channel, port, count); }

  std::size_t size() const { return count; }
  template <typename Index> object_t &operator[](Index index) const {
    return *static_cast<object_t *>(aie_object(view, index));
  }
  // For a parameter `T objects[][Size]`. Objects do not lie side by side, so there must be just one.
  operator object_t *() const { return static_cast<object_t *>(aie_only_object(view)); }
};

// A first-in, first-out queue of objects from one tile to another.
template <typename T, std::size_t Size, typename FromTile, typename ToTile> class channel {
  static_assert(Size > 0, "a channel's object needs at least one element");
  static_assert(std::is_same_v<typename FromTile::device_type, typename ToTile::device_type>,
                "a channel joins two tiles of one device");
  void *handle;

public:
  using value_type = T;
  using from_tile_type = FromTile;
  using to_tile_type = ToTile;
  using device_type = typename FromTile::device_type;

  channel(const FromTile &from, const ToTile &to, std::size_t depth)
      : handle(aie_channel(from.handle, to.handle, detail::kind<T>(), sizeof(T), Size, depth)) {}

  // Waits for `count` free objects, which are sent when the accessor goes out of scope.
  [[nodiscard]] accessor<T, Size> out_acquire_release(std::size_t count = 1) const {
    return {handle, detail::produce, count};
  }
  // Waits for the `count` oldest objects, which are freed when the accessor goes out of scope.
  [[nodiscard]] accessor<T, Size> in_acquire_release(std::size_t count = 1) const {
    return {handle, detail::consume, count};
  }
};

// The tile in column `X` and row `Y`.
template <int X, int Y, typename Device> class tile {
  template <typename, std::size_t, typename, typename> friend class channel;
  void *handle;

public:
  using device_type = Device;

  explicit tile(void *device) : handle(aie_tile(device, X, Y)) {}

  static constexpr int x() { return X; }
  static constexpr int y() { return Y; }
  template <int OtherX, int OtherY> constexpr bool operator==(const tile<OtherX, OtherY, Device> &) const {
    return X == OtherX && Y == OtherY;
  }

  template <typename T, std::size_t Size> aie::buffer<T, Size> buffer() const {
    return aie::buffer<T, Size>(aie_buffer(handle, detail::kind<T>(), sizeof(T), Size));
  }

  template <typename T, std::size_t Size, typename ToTile>
  channel<T, Size, tile, ToTile> channel_to(const ToTile &to, std::size_t depth = 2) const {
    return {*this, to, depth};
  }

  // Gives the tile's core its code, which runs at each `run` of the device.
  template <typename Code> void program(Code &&code) const {
    using Closure = std::decay_t<Code>;
    aie_program(handle, detail::enter<Closure>, new Closure(std::forward<Code>(code)));
  }
};

// `Unique` gives each declaration a type of its own, so that tiles of two devices do not mix.
template <model Model = npu1, typename Unique = decltype([] {})> class device {
  void *handle = aie_device(Model);

public:
  device() = default;
  device(const device &) = delete;
  device &operator=(const device &) = delete;

  template <int X, int Y> aie::tile<X, Y, device> tile() const { return aie::tile<X, Y, device>(handle); }

  template <typename T, std::size_t Size, typename FromTile, typename ToTile>
  aie::channel<T, Size, FromTile, ToTile> channel(const FromTile &from, const ToTile &to, std::size_t depth = 2) const {
    return {from, to, depth};
  }

  // Starts every core, and returns when all have finished.
  void run() const { aie_run(handle); }
};

} // namespace aie

#ifndef AIE_MARKERS_ONLY
#include "aie++/runtime.hpp"
#endif
