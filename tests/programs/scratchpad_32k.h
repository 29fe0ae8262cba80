// A 16 by 16 Gemmini with a 32 KiB scratchpad and a 16 KiB accumulator.
#define XCUSTOM_ACC 3
#define DIM 16
#define ADDR_LEN 32
#define BANK_NUM 4
#define BANK_ROWS 512
#define ACC_ROWS 256
#define MAX_BYTES 64

typedef int8_t elem_t;
typedef int32_t acc_t;
#define HAS_MVIN_SCALE
typedef float scale_t;
typedef float acc_scale_t;

#define ACC_READ_SMALL_WIDTH
#define ACC_READ_FULL_WIDTH
#define HAS_FIRST_LAYER_OPTIMIZATIONS
