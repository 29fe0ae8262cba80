/* A plugin for IREE's runtime that hands each call of an import to Merlin, over the socket that is standard input.
   The structures are those of version 0.1 of IREE's executable_plugin.h. forward.rs describes the messages. */

typedef __SIZE_TYPE__ size_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;

long read(int file, void *data, size_t size);
long write(int file, const void *data, size_t size);
size_t strlen(const char *text);

enum { SEND, RECEIVE, DONE };

static int transfer(uint64_t direction, char *data, size_t size) {
  while (size > 0) {
    long moved = direction == SEND ? write(0, data, size) : read(0, data, size);
    if (moved <= 0) return 0;
    data += moved;
    size -= moved;
  }
  return 1;
}

static int call(char **buffers, char *symbol, void *reserved) {
  struct { uint64_t action, buffer, size; } request;
  int is_open = transfer(SEND, symbol, strlen(symbol) + 1);
  while (is_open && transfer(RECEIVE, (char *)&request, sizeof request)) {
    if (request.action == DONE) return 0;
    is_open = transfer(request.action, buffers[request.buffer], request.size);
  }
  return 1;
}

struct imports { size_t count; char **symbols; void **functions; void **contexts; };

static void *load(const void *environment, size_t count, const void *parameters, void **self) { return *self = 0; }

static void unload(void *self) {}

static void *resolve(void *self, const struct imports *imports, uint32_t *resolution) {
  for (size_t at = 0; at < imports->count; at++) {
    if (imports->functions[at]) continue;
    imports->functions[at] = call;
    imports->contexts[at] = imports->symbols[at];
  }
  *resolution = 0;
  return 0;
}

static const struct {
  uint32_t version;
  const char *name, *description;
  uint32_t features, sanitizer;
  uint64_t reserved[8];
} header = {1, "merlin", "Runs dispatches on Merlin's simulator"};

static const void *const plugin[] = {&header, load, unload, resolve};

const void *iree_hal_executable_plugin_query(uint32_t newest_version, void *reserved) { return plugin; }
