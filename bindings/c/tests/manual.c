// What the manual's fragments of C leave out. `run` writes each to a file of its own.
#include <stdio.h>
#include <trufa.h>

typedef struct {
    double x;
    float speed;
} Particle;

enum { COUNT = 1 };

static const char *SCRIPT = "return { step = function(self, all, dt) all[0].x, self.steps = all[0].speed * dt, 1 end }";

#include "c-2.inc"

static double call_half(double x) {
    trufa_context cx;
    trufa_value function, argument = trufa_number(x), result = trufa_number(0);
    trufa_context_new(NULL, &cx);
    trufa_new_function(cx, half, NULL, NULL, &function);
    trufa_call(cx, function, &argument, 1, &result, 1);
    trufa_context_free(cx);
    return result.as.number;
}

int main(void) {
    Particle particles[COUNT] = {{0, 2}};
#include "c-1.inc"
    printf("%d step to %g, and half of 5 is %g\n", (int)steps.as.integer, particles[0].x, call_half(5));
}
