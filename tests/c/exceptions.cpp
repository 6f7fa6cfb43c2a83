#include <exception>
#include <stdexcept>

static int live_count, call_count;

struct Counted {
  Counted() { ++live_count; }
  Counted(const Counted &) { ++live_count; }
  ~Counted() { --live_count; }
};

struct Large { long values[5]; };

extern "C" {
int throw_if(bool condition, int result) {
  Counted local;
  ++call_count;
  if (condition) throw Counted();
  return result;
}

double sum_or_throw(long a, long b, long c, long d, long e, long f, long g, double h, double i, double j, double k,
                    double l, double m, double n, double o, double p, bool condition) {
  if (condition) throw std::runtime_error("condition");
  return a + b + c + d + e + f + 100 * g + h + i + j + k + l + m + n + o + 1000 * p;
}

// It has an even number of stack arguments, and `sum_or_throw` an odd one. Returns -1 if the stack is misaligned.
long subtract_last(long, long, long, long, long, long, long a, long b) {
  return reinterpret_cast<unsigned long>(__builtin_frame_address(0)) % 16 ? -1 : a - b;
}

Large throw_large(Large) { throw 1; }
void throw_variadic(int, ...) { std::rethrow_exception(std::make_exception_ptr(Counted())); }
void call_then_throw(void (*callback)()) { callback(); throw Counted(); }
int get_live_count() { return live_count; }
int get_call_count() { return call_count; }
int get_uncaught_count() { return std::uncaught_exceptions(); }
}
