// A script moves the host's particles in place, and the host reads what it counted.
#include <stdio.h>
#include <stdlib.h>
#include <trufa.h>

#define CHECK(call)                                                                     \
    do {                                                                                \
        if ((call) != TRUFA_OK) {                                                       \
            fprintf(stderr, "%s\n%s\n", trufa_error_message(), trufa_error_traceback()); \
            exit(1);                                                                    \
        }                                                                               \
    } while (0)

typedef struct {
    double x;
    float speed;
    void *sprite; // not described, so scripts never see it
} Particle;

static const char *SCRIPT = "local sim = { steps = 0 }\n"
                            "function sim:step(particles, dt)\n"
                            "  for i = 0, #particles - 1 do\n"
                            "    local p = particles[i]\n"
                            "    p.x = p.x + p.speed * dt\n"
                            "  end\n"
                            "  self.steps = self.steps + 1\n"
                            "end\n"
                            "return sim";

int main(void) {
    enum { COUNT = 10000 };
    Particle *particles = calloc(COUNT, sizeof *particles);
    for (int i = 0; i < COUNT; i++) particles[i].speed = (float)i;

    trufa_context cx;
    trufa_value type, sim, view, steps;
    trufa_field fields[] = {TRUFA_FIELD(Particle, x, "double"), TRUFA_FIELD(Particle, speed, "const float")};
    CHECK(trufa_context_new(NULL, &cx)); // a sandbox
    CHECK(trufa_describe_struct(cx, "Particle", sizeof(Particle), fields, 2, &type));
    CHECK(trufa_eval(cx, "sim.lua", SCRIPT, &sim));

    trufa_member step = trufa_intern("step");
    CHECK(trufa_lend_array(cx, type, particles, COUNT, sizeof *particles, TRUFA_WRITABLE, &view));
    for (int frame = 0; frame < 100; frame++) {
        trufa_value arguments[] = {view, trufa_number(0.5)};
        CHECK(trufa_invoke_member(cx, sim, step, arguments, 2, NULL, 0));
    }
    CHECK(trufa_end_loan(cx, view));

    int64_t count;
    CHECK(trufa_get_member(cx, sim, trufa_intern("steps"), &steps));
    CHECK(trufa_to_integer(steps, &count));
    printf("after %d steps the last particle is at %g\n", (int)count, particles[COUNT - 1].x);

    CHECK(trufa_context_free(cx)); // releases every value
    free(particles);
}
