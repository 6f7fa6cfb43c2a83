/* Every way that the calling convention passes a struct, in both directions. */

typedef struct { float x, y; } Floats;
typedef struct { double d; int i; } Mixed;
typedef struct { char c[3]; } Tiny;
typedef struct { float f[3]; int i; } Split;
typedef struct { long a, b; } Longs;
typedef struct { double m[5]; } Large;
typedef struct __attribute__((packed)) { char c; int i; } Packed;
typedef struct __attribute__((aligned(16))) { long a, b, c; } Aligned;
typedef struct { float f; unsigned bits : 5; } Bits;
typedef union { float f; int i; } Either;
typedef double _Complex Complex;
/* These differ on AArch64, which has rules for up to four floats of one type and for alignment that a member asks for. */
typedef struct { float x; Floats rest; } Triple;
typedef struct { double v[4]; } Quad;
typedef struct { float v[5]; } Five;
typedef struct { float f; double d; } Unlike;
typedef union { float one; Floats two; } Overlaid;
typedef struct { _Alignas(16) long a; long b; } AlignedMember;
typedef struct __attribute__((aligned(16))) { long a, b; } AlignedWhole;
typedef struct { _Alignas(16) double a; double b; } AlignedFloats;
typedef struct { char c[17]; } Odd;

/* Each returns its struct if the arguments around it arrived too. `crowded` leaves few registers free. */
#define ECHO(T) \
  T echo_##T(signed char before, T value, double after) { \
    static T nothing; \
    return before == -1 && after == 0.5 ? value : nothing; \
  } \
  T crowded_##T(long a, long b, long c, long d, long e, double f, double g, double h, double i, double j, double k, \
                double l, T value, int m, float n, T again, char o) { \
    static T nothing; \
    return a + b + c + d + e + f + g + h + i + j + k + l == 78 && m == 13 && n == 14 && o == 15 ? (a ? value : again) : nothing; \
  } \
  T spilled_##T(long a, long b, long c, long d, long e, long f, long g, Quad h, Triple i, T first, char j, T value, \
                float k) { \
    static T nothing; \
    return a + b + c + d + e + f + g + h.v[3] + i.rest.y == 45 && j == 10 && k == 11 ? (a ? value : first) : nothing; \
  } \
  T relay_far_##T(T (*callback)(long, long, long, long, long, long, long, Quad, Triple, T, char, T, float), T value) { \
    return callback(1, 2, 3, 4, 5, 6, 7, (Quad){{0, 0, 0, 8}}, (Triple){0, {0, 9}}, value, 10, value, 11); \
  } \
  T relay_##T(T (*callback)(long, long, long, long, long, T, double, T, int), T value) { \
    return callback(1, 2, 3, 4, 5, value, 0.5, value, -7); \
  }

ECHO(Floats) ECHO(Mixed) ECHO(Tiny) ECHO(Split) ECHO(Longs) ECHO(Large)
ECHO(Packed) ECHO(Aligned) ECHO(Bits) ECHO(Either) ECHO(Complex)
ECHO(Triple) ECHO(Quad) ECHO(Five) ECHO(Unlike) ECHO(Overlaid)
ECHO(AlignedMember) ECHO(AlignedWhole) ECHO(AlignedFloats) ECHO(Odd)
