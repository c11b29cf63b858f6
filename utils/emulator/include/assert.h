// A failed assertion is reported like any other fault, where the C library's would end Python.
#include "emulator/interface.h"

#undef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : ::cuda_emulator::fail_assertion(#__VA_ARGS__))
#endif
