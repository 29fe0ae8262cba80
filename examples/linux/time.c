#include "model.h"
#include <stdio.h>
#include <time.h>
_Alignas(MODEL_ALIGNMENT) static char input[MODEL_INPUT0_BYTES], output[MODEL_OUTPUT0_BYTES];
int main(void) {
  if (fread(input, 1, sizeof input, stdin) != sizeof input) fputs("too little input; zeros stand in\n", stderr);
  clock_t start = clock();
  for (int call = 0; call < 10; call++) model_run((void *)input, (void *)output);
  fprintf(stderr, "%.3f ms a call\n", 100.0 * (clock() - start) / CLOCKS_PER_SEC);
  return fwrite(output, 1, sizeof output, stdout) != sizeof output;
}
