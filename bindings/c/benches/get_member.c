// Reads a number from a table, through Trufa's C API and Lua 5.4's by turns. Both are shared libraries.
//
//   cc -O2 get_member.c $(pkg-config --cflags --libs trufa lua5.4) && ./a.out
#define _POSIX_C_SOURCE 200809L
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <trufa.h>

enum { READS = 1000000, ROUNDS = 50 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static double read_trufa(trufa_context cx, trufa_value owner) {
    trufa_member speed = trufa_intern("speed");
    double sum = 0, number;
    for (int i = 0; i < READS; i++) {
        trufa_value found;
        if (trufa_get_member(cx, owner, speed, &found) || trufa_to_number(found, &number)) exit(1);
        sum += number;
    }
    return sum;
}

static double read_lua(lua_State *lua) {
    double sum = 0;
    for (int i = 0; i < READS; i++) {
        lua_getfield(lua, 1, "speed");
        sum += lua_tonumber(lua, -1);
        lua_pop(lua, 1);
    }
    return sum;
}

int main(void) {
    const char *table = "return { x = 1.0, y = 2.0, speed = 2.5, name = 'probe' }";
    const char *native = "return require('ffi').new('struct { double x, y, speed; }', 1, 2, 2.5)";
    lua_State *lua = luaL_newstate();
    trufa_context cx;
    trufa_value owners[2];
    if (luaL_dostring(lua, table) || trufa_context_new(NULL, &cx) || trufa_eval(cx, "table", table, &owners[0]) ||
        trufa_eval(cx, "struct", native, &owners[1]))
        return 1;

    double best[3] = {1e9, 1e9, 1e9};
    for (int turn = 0; turn < 3 * ROUNDS; turn++) {
        int which = turn % 3;
        double start = seconds(), sum = which < 2 ? read_trufa(cx, owners[which]) : read_lua(lua);
        double each = (seconds() - start) / READS * 1e9;
        if (sum != 2.5 * READS) return 1;
        if (each < best[which]) best[which] = each;
    }
    printf("Lua 5.4, table  %5.1f ns\n", best[2]);
    printf("Trufa, table    %5.1f ns  %.1fx\n", best[0], best[2] / best[0]);
    printf("Trufa, struct   %5.1f ns  %.1fx\n", best[1], best[2] / best[1]);
    lua_close(lua);
    return trufa_context_free(cx);
}
