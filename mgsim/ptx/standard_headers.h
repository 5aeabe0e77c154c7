// NVRTC sees no host headers. This stands in for those of the C library, whose device functions it has built in.
// Every file gets it, as nvcc gives every file <math.h>.
#ifndef MGSIM_STANDARD_HEADERS
#define MGSIM_STANDARD_HEADERS

#include <cuda/std/cassert>
#include <cuda/std/cfloat>
#include <cuda/std/climits>
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>

#define MGSIM_INTEGER_TYPES                                                                                \
    using ::cuda::std::int8_t, ::cuda::std::int16_t, ::cuda::std::int32_t, ::cuda::std::int64_t;           \
    using ::cuda::std::uint8_t, ::cuda::std::uint16_t, ::cuda::std::uint32_t, ::cuda::std::uint64_t;       \
    using ::cuda::std::intptr_t, ::cuda::std::uintptr_t, ::cuda::std::size_t, ::cuda::std::ptrdiff_t;

MGSIM_INTEGER_TYPES
namespace std {
MGSIM_INTEGER_TYPES
using ::abs, ::fabs, ::fmin, ::fmax, ::fma, ::floor, ::ceil, ::round, ::sqrt, ::exp, ::log, ::pow;
using ::sin, ::cos, ::tan, ::tanh, ::erf, ::isnan, ::isinf, ::printf, ::memcpy, ::memset;
}

typedef unsigned int uint;
typedef unsigned short ushort;

#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#ifndef NAN
#define NAN __int_as_float(0x7fc00000)
#endif
#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif

#endif
