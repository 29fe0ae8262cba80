/* Prints results in upstream Merlin's console format. It needs `pending`, `pending_length` and `flush()`. */
static void put(const char *text) {
  for (; *text; text++) {
    if (pending_length == sizeof pending) flush();
    pending[pending_length++] = *text;
  }
}

/* A space, a sign and twenty digits. */
enum { DECIMAL_LIMIT = 22 };

/* Writes a space and the number, and returns their end. On RTL this costs more than most kernels do. */
static inline char *decimal(char *to, uint64_t bits, int is_signed) {
  *to++ = ' ';
  if (is_signed && (int64_t)bits < 0) *to++ = '-', bits = -bits;
  for (uint64_t bound = 10; bits >= bound; bound *= 10) {
    to++;
    if (bound > UINT64_MAX / 10) break;
  }
  char *end = to + 1;
  /* Rocket multiplies a byte a cycle, so small numbers take a shorter reciprocal than a compiler's. */
  while (bits >= 10) {
    uint64_t tenth = bits < 1 << 16 ? bits * 0xcccd >> 19 : bits / 10;
    *to-- = '0' + bits - tenth * 10;
    bits = tenth;
  }
  *to = '0' + bits;
  return end;
}

static inline void put_decimal(uint64_t bits, int is_signed) {
  if (pending_length > sizeof pending - DECIMAL_LIMIT) flush();
  pending_length = decimal(pending + pending_length, bits, is_signed) - pending;
}

static inline uint64_t element(struct merlin_result result, size_t index) {
  const void *values = result.values;
  uint64_t bits = result.element_size == 4   ? ((const uint32_t *)values)[index]
                  : result.element_size == 1 ? ((const uint8_t *)values)[index]
                  : result.element_size == 2 ? ((const uint16_t *)values)[index]
                                             : ((const uint64_t *)values)[index];
  int unused = 64 - 8 * result.element_size;
  return result.is_signed ? (uint64_t)((int64_t)(bits << unused) >> unused) : bits;
}

/* FNV-1a over the text that OUT would print, with upstream's own offset. */
static void put_digest(struct merlin_result result) {
  uint64_t hash = 1469598103934665603u;
  for (size_t i = 0; i < result.rows * result.columns; i++) {
    char text[DECIMAL_LIMIT], *end = decimal(text, element(result, i), result.is_signed);
    for (const char *next = text; next < end; next++) hash = (hash ^ *next) * 1099511628211u;
  }
  put(" ");
  for (int shift = 60; shift >= 0; shift -= 4) put((char[]){"0123456789abcdef"[hash >> shift & 15], 0});
}

static void put_result(struct merlin_result result) {
  put(result.as_digest ? "OUTSUM " : "OUT ");
  put(result.name);
  put_decimal(result.rows, 0);
  put_decimal(result.columns, 0);
  if (result.as_digest)
    put_digest(result);
  else
    for (size_t i = 0; i < result.rows * result.columns; i++) put_decimal(element(result, i), result.is_signed);
  put("\n");
}
