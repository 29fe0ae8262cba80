// The parameters of an 8 by 8 Gemmini, without the arithmetic macros that a generated header also has.
#ifndef GEMMINI_PARAMS_H
#define GEMMINI_PARAMS_H
#include <stdint.h>

#define DIM 8
#define BANK_NUM 4
#define BANK_ROWS 2048
#define ACC_ROWS 512
#define MAX_BYTES 64
#define XCUSTOM_ACC 3

typedef int8_t elem_t;
typedef int32_t acc_t;
typedef float acc_scale_t;

#define ACC_READ_FULL_WIDTH
#endif
