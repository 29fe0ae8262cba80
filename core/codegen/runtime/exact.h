/* The model rounds every product and keeps the order of every sum, whatever flags build this file. */
#ifdef __clang__
/* No pragma stops clang from assuming that a function's arguments are finite. */
#if __FINITE_MATH_ONLY__
#error "a model needs infinities and NaNs; add -fno-finite-math-only for this file"
#endif
#pragma float_control(precise, on)
#pragma clang fp contract(off)
/* -ffp-contract=fast overrides the line above, but leaves alone arithmetic that may trap. */
#pragma clang fp exceptions(maytrap)
#else
#pragma GCC optimize("no-fast-math", "no-unsafe-math-optimizations", "no-finite-math-only", "fp-contract=off")
#endif
