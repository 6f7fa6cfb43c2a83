// Every part of the C API, through the installed header. `run` builds it under AddressSanitizer.
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <trufa.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))
#define OK(call) EXPECT((call) == TRUFA_OK)
#define FAILS(call, status, part) EXPECT((call) == (status) && strstr(trufa_error_message(), part))

static void failed(int line, const char *condition) {
    fprintf(stderr, "api.c:%d: %s\nlast error: %s\n", line, condition, trufa_error_message());
    exit(1);
}

static trufa_value eval(trufa_context cx, const char *source) {
    trufa_value result;
    OK(trufa_eval(cx, "test.lua", source, &result));
    return result;
}

static trufa_value member(trufa_context cx, trufa_value owner, const char *name) {
    trufa_value found;
    OK(trufa_get_member(cx, owner, trufa_intern(name), &found));
    return found;
}

static const char *text(trufa_context cx, trufa_value string) {
    const char *bytes;
    OK(trufa_string_bytes(cx, string, &bytes, NULL));
    return bytes;
}

static void set_global(trufa_context cx, const char *name, trufa_value value) {
    trufa_value globals;
    OK(trufa_globals(cx, &globals));
    OK(trufa_set_member(cx, globals, trufa_intern(name), value));
}

static void add_function(trufa_context cx, const char *name, trufa_function callback, void *data) {
    trufa_value function;
    OK(trufa_new_function(cx, callback, data, NULL, &function));
    set_global(cx, name, function);
}

static void bad_handles(trufa_context cx) {
    trufa_context null = {0}, other, reborn;
    trufa_value table, out, next;
    trufa_member x = trufa_intern("x");
    OK(trufa_context_new(NULL, &other));
    table = eval(cx, "return { x = 1 }");
    eval(other, "return { x = 2 }");
    FAILS(trufa_get_member(null, table, x, &out), TRUFA_INVALID_HANDLE, "null");
    FAILS(trufa_get_member(other, table, x, &out), TRUFA_INVALID_HANDLE, "another context");
    FAILS(trufa_get_member(cx, table, NULL, &out), TRUFA_INVALID_HANDLE, "member is null");
    FAILS(trufa_get_member(cx, table, x, NULL), TRUFA_INVALID_ARGUMENT, "null");
    FAILS(trufa_get_member(cx, trufa_nil(), x, &out), TRUFA_UNSUPPORTED_MESSAGE, "nil");
    FAILS(trufa_eval(cx, "a", NULL, NULL), TRUFA_INVALID_ARGUMENT, "null");
    FAILS(trufa_call(cx, table, NULL, 1, NULL, 0), TRUFA_INVALID_ARGUMENT, "null");
    EXPECT(!trufa_intern(NULL) && !trufa_intern("\xff") && trufa_intern("x") == x);

    EXPECT(member(cx, table, "x").as.integer == 1);
    OK(trufa_release(cx, table));
    OK(trufa_new_table(cx, &next));
    FAILS(trufa_get_member(cx, table, x, &out), TRUFA_INVALID_HANDLE, "released");
    FAILS(trufa_release(cx, table), TRUFA_INVALID_HANDLE, "released");

    OK(trufa_context_free(other));
    OK(trufa_context_new(NULL, &reborn));
    FAILS(trufa_eval(other, "a", "", NULL), TRUFA_INVALID_HANDLE, "freed");
    FAILS(trufa_context_free(other), TRUFA_INVALID_HANDLE, "freed");
    EXPECT(trufa_interrupt(other) == TRUFA_INVALID_HANDLE && trufa_interrupt(null) == TRUFA_INVALID_HANDLE);
    OK(trufa_context_free(reborn));
    OK(trufa_context_free(null));
    FAILS(trufa_context_new(&(trufa_options){.tier = 9}, &other), TRUFA_INVALID_ARGUMENT, "tier");
}

static trufa_status add_up(trufa_context cx, void *sum, trufa_value key, trufa_value value) {
    *(int64_t *)sum += value.as.integer;
    return trufa_set_entry(cx, eval(cx, "return seen"), key, value);
}

static void messages(trufa_context cx) {
    trufa_value table = eval(cx, "seen = {} return { 10, 20, a_name_of_more_than_15_bytes = 3 }"), out, key;
    trufa_member name = trufa_intern("a_name_of_more_than_15_bytes");
    int64_t first, end, sum = 0;
    bool answer;
    EXPECT(member(cx, table, "absent").kind == TRUFA_NIL);
    OK(trufa_element_indices(cx, table, &first, &end));
    OK(trufa_set_element(cx, table, end, trufa_integer(30)));
    OK(trufa_get_element(cx, table, 3, &out));
    EXPECT(first == 1 && out.kind == TRUFA_INTEGER && out.as.integer == 30);
    OK(trufa_for_each_entry(cx, table, add_up, &sum));
    EXPECT(sum == 63 && eval(cx, "return #seen").as.integer == 3);
    OK(trufa_member_names(cx, table, &out));
    OK(trufa_get_element(cx, out, 1, &key));
    OK(trufa_get_entry(cx, table, key, &out));
    EXPECT(out.as.integer == 3);
    OK(trufa_remove_member(cx, table, name));
    OK(trufa_has_member(cx, table, name, &answer));
    EXPECT(!answer);

    trufa_value owners = eval(cx, "return { { x = 1 }, { y = 0, x = 2.5 }, require('ffi').new('struct { short x; }', 4) }");
    for (int turn = 0; turn < 12; turn++) {
        double x;
        OK(trufa_get_element(cx, owners, turn / 2 % 3 + 1, &out));
        OK(trufa_to_number(member(cx, out, "x"), &x));
        EXPECT(x == 1 + 1.5 * (turn / 2 % 3));
    }

    size_t length;
    const char *bytes;
    OK(trufa_new_string(cx, "a\0b", 3, &key));
    OK(trufa_string_bytes(cx, key, &bytes, &length));
    EXPECT(length == 3 && !memcmp(bytes, "a\0b", 4));
    OK(trufa_equals(cx, key, eval(cx, "return 'a\\0b'"), &answer));
    EXPECT(answer);
    OK(trufa_to_string(cx, trufa_number(1.5), &out));
    EXPECT(!strcmp(text(cx, out), "1.5"));
    OK(trufa_to_string(cx, eval(cx, "return setmetatable({}, { __tostring = function() return '\\xff\\0z' end })"), &out));
    OK(trufa_string_bytes(cx, out, &bytes, &length));
    EXPECT(length == 3 && !memcmp(bytes, "\xff\0z", 4));
    FAILS(trufa_to_integer(trufa_number(1.5), &end), TRUFA_UNSUPPORTED_TYPE, "integer expected");

    trufa_value maker = eval(cx, "return { new = function(n) return { n = n } end }"), results[3];
    OK(trufa_instantiate(cx, maker, (trufa_value[]){trufa_boolean(true)}, 1, &out));
    EXPECT(member(cx, out, "n").kind == TRUFA_BOOLEAN);
    OK(trufa_add_module(cx, "maker", maker));
    const char *source = "return require('maker').new(...).n, 2.5 cut off here";
    OK(trufa_load(cx, "chunk", source, strlen(source) - 13, &out));
    OK(trufa_is_callable(cx, out, &answer));
    OK(trufa_call(cx, out, (trufa_value[]){trufa_integer(7)}, 1, results, 3));
    EXPECT(answer && results[0].as.integer == 7 && results[1].as.number == 2.5 && results[2].kind == TRUFA_NIL);
    FAILS(trufa_load_file(cx, "absent.lua", &out), TRUFA_HOST, "absent.lua");
    FAILS(trufa_eval(cx, "bad.lua", "x = = 1", NULL), TRUFA_SYNTAX, "bad.lua:1");
}

typedef struct {
    float x, y;
} Vec2;

typedef struct {
    Vec2 position;
    char *secret;
    uint8_t id, level;
} Actor;

static void structs(trufa_context cx) {
    trufa_value vec2, actor, view, out, pointer;
    OK(trufa_declare(cx, "typedef struct { float x, y; } Vec2;"));
    FAILS(trufa_declare(cx, "struct {"), TRUFA_SYNTAX, "line 1");
    FAILS(trufa_find_type(cx, "Vec2", 16, &vec2), TRUFA_UNSUPPORTED_TYPE, "has 8 bytes");
    OK(trufa_find_type(cx, "Vec2", sizeof(Vec2), &vec2));
    trufa_field fields[] = {TRUFA_FIELD(Actor, position, "Vec2"), TRUFA_FIELD(Actor, id, "const uint8_t"),
                            TRUFA_FIELD(Actor, level, "uint8_t"), TRUFA_FIELD(Actor, secret, "int")};
    FAILS(trufa_describe_struct(cx, "Actor", sizeof(Actor), fields, 4, &actor), TRUFA_UNSUPPORTED_TYPE, "'int' has 4");
    OK(trufa_describe_struct(cx, "Actor", sizeof(Actor), fields, 3, &actor));

    Actor *actors = calloc(4, sizeof *actors);
    FAILS(trufa_lend_array(cx, actor, actors, 4, 8, TRUFA_WRITABLE, &view), TRUFA_UNSUPPORTED_TYPE, "stride");
    FAILS(trufa_lend_struct(cx, actor, NULL, TRUFA_WRITABLE, &view), TRUFA_INVALID_ARGUMENT, "null");
    OK(trufa_lend_array(cx, actor, actors, 4, sizeof *actors, TRUFA_WRITABLE, &view));
    set_global(cx, "actors", view);
    trufa_value last = eval(cx, "kept = actors[3] kept.position.y = 2 kept.level = 300 return kept");
    EXPECT(actors[3].position.y == 2 && actors[3].level == 44);
    FAILS(trufa_set_member(cx, last, trufa_intern("level"), trufa_integer(300)), TRUFA_UNSUPPORTED_TYPE, "fit");
    FAILS(trufa_get_member(cx, last, trufa_intern("secret"), &out), TRUFA_UNKNOWN_IDENTIFIER, "secret");
    FAILS(trufa_eval(cx, "a", "kept.id = 1", NULL), TRUFA_UNSUPPORTED_MESSAGE, "read-only");
    FAILS(trufa_eval(cx, "a", "return actors[4]", NULL), TRUFA_INVALID_INDEX, "length 4");
    FAILS(trufa_eval(cx, "a", "require('ffi').fill(actors, 24)", NULL), TRUFA_UNSUPPORTED_TYPE, "not plain");

    void *address;
    size_t size;
    OK(trufa_get_member_pointer(cx, last, trufa_intern("level"), &pointer));
    OK(trufa_address_of(cx, pointer, &address));
    EXPECT(address == &actors[3].level);
    OK(trufa_buffer(cx, member(cx, last, "position"), true, &address, &size));
    EXPECT(address == &actors[3].position && size == sizeof(Vec2));
    OK(trufa_type_of(cx, last, &out));
    EXPECT(!strcmp(text(cx, out), "struct Actor"));

    trufa_value positions;
    OK(trufa_lend_array(cx, vec2, &actors[0].position, 4, sizeof *actors, TRUFA_READ_ONLY, &positions));
    set_global(cx, "positions", positions);
    EXPECT(eval(cx, "return positions[3].y").as.number == 2);
    FAILS(trufa_eval(cx, "a", "positions[0].x = 1", NULL), TRUFA_UNSUPPORTED_MESSAGE, "read-only");

    OK(trufa_end_loan(cx, positions));
    OK(trufa_end_loan(cx, view));
    free(actors);
    FAILS(trufa_eval(cx, "a", "return kept.level", NULL), TRUFA_EXPIRED, "expired");
    FAILS(trufa_get_member(cx, last, trufa_intern("level"), &out), TRUFA_EXPIRED, "expired");
}

static trufa_status twice(trufa_context cx, void *kept, const trufa_value *arguments, size_t count) {
    if (count != 2) return trufa_fail(TRUFA_ARITY, "twice takes two arguments");
    trufa_value once, again;
    *(trufa_value *)kept = arguments[0];
    FAILS(trufa_context_free(cx), TRUFA_BUSY, "own callback");
    trufa_status status = trufa_call(cx, arguments[0], &arguments[1], 1, &once, 1);
    if (status != TRUFA_OK) return status;
    OK(trufa_call(cx, arguments[0], &once, 1, &again, 1));
    OK(trufa_return(cx, once));
    return trufa_return(cx, again);
}

static trufa_status refuse(trufa_context cx, void *data, const trufa_value *arguments, size_t count) {
    (void)cx, (void)data, (void)arguments, (void)count;
    return TRUFA_BUSY;
}

static char printed[16];

static void print(void *cx, const char *line, size_t length) {
    FAILS(trufa_collect_garbage(*(trufa_context *)cx), TRUFA_BUSY, "callback");
    strncat(printed, line, length);
}

static void count_one(void *count) { ++*(int *)count; }

static void callbacks(trufa_context cx) {
    trufa_value kept, out;
    add_function(cx, "twice", twice, &kept);
    add_function(cx, "refuse", refuse, NULL);
    EXPECT(eval(cx, "local a, b = twice(math.sqrt, 81) return a * 10 + b").as.number == 93);
    FAILS(trufa_retain(cx, kept, &out), TRUFA_INVALID_HANDLE, "released");
    EXPECT(eval(cx, "return select(2, twice(function(n) return (twice(math.abs, n)) + 1 end, -1))").as.integer == 3);
    FAILS(trufa_eval(cx, "a.lua", "\ntwice()", NULL), TRUFA_ARITY, "a.lua:2: twice takes two");
    FAILS(trufa_eval(cx, "a.lua", "twice(error, { code = 7 })", NULL), TRUFA_RUNTIME, "table");
    EXPECT(strstr(trufa_error_traceback(), "a.lua:1"));
    OK(trufa_error_value(cx, &out));
    EXPECT(member(cx, out, "code").as.integer == 7);
    FAILS(trufa_eval(cx, "a", "pcall(twice, error, 1) refuse()", NULL), TRUFA_BUSY, "status 12");
    FAILS(trufa_return(cx, trufa_nil()), TRUFA_INVALID_ARGUMENT, "no function");

    OK(trufa_set_print(cx, print, &cx, NULL));
    eval(cx, "print(1, 'é')");
    EXPECT(!strcmp(printed, "1\té\n"));

    int destroyed = 0;
    FAILS(trufa_new_function(cx, NULL, &destroyed, count_one, &out), TRUFA_INVALID_ARGUMENT, "null");
    OK(trufa_new_function(cx, refuse, &destroyed, count_one, &out));
    OK(trufa_release(cx, out));
    OK(trufa_collect_garbage(cx));
    EXPECT(destroyed == 2);
}

static void *interrupt(void *cx) {
    OK(trufa_interrupt(*(trufa_context *)cx));
    return NULL;
}

static const char *SPIN = "while true do pcall(function() while true do end end) end";

static void limits(trufa_context cx) {
    pthread_t thread;
    size_t used;
    EXPECT(!pthread_create(&thread, NULL, interrupt, &cx));
    FAILS(trufa_eval(cx, "spin", SPIN, NULL), TRUFA_INTERRUPTED, "interrupted");
    pthread_join(thread, NULL);
    OK(trufa_set_deadline(cx, 0.01));
    FAILS(trufa_eval(cx, "spin", SPIN, NULL), TRUFA_TIMEOUT, "deadline");
    OK(trufa_set_deadline(cx, INFINITY));
    OK(trufa_set_memory_limit(cx, 1 << 20));
    FAILS(trufa_eval(cx, "a", "local t = {} while true do t = { t } end", NULL), TRUFA_MEMORY, "memory");
    OK(trufa_collect_garbage(cx));
    OK(trufa_used_memory(cx, &used));
    EXPECT(used > 0 && used < 1 << 20 && eval(cx, "return io").kind == TRUFA_NIL);

    trufa_context trusted;
    OK(trufa_context_new(&(trufa_options){.grants = TRUFA_ALLOW_FILES}, &trusted));
    EXPECT(eval(trusted, "return io").kind == TRUFA_TABLE);
    OK(trufa_context_free(trusted));
}

// Runs a hot loop over lent doubles, and checks that it was compiled.
static void run_hot_loop(trufa_context cx) {
    enum { COUNT = 100000 };
    static double numbers[COUNT];
    trufa_value type, view, explanation;
    trufa_value roots = eval(cx, "return function(a) for i = 0, #a - 1 do a[i] = math.sqrt(i) end end");
    OK(trufa_find_type(cx, "double", sizeof(double), &type));
    OK(trufa_lend_array(cx, type, numbers, COUNT, sizeof *numbers, TRUFA_WRITABLE, &view));
    for (int round = 0; round < 3; round++) {
        OK(trufa_call(cx, roots, &view, 1, NULL, 0));
        OK(trufa_explain(cx, &explanation));
    }
    OK(trufa_end_loan(cx, view));
    EXPECT(numbers[81] == 9 && !strstr(text(cx, explanation), "none was compiled"));
}

static void after_fork(trufa_context cx) {
    int status;
    run_hot_loop(cx);
    OK(trufa_set_deadline(cx, 1000));
    pid_t child = fork();
    if (child == 0) {
        OK(trufa_context_new(NULL, &cx));
        run_hot_loop(cx);
        OK(trufa_set_deadline(cx, 0.01));
        _exit(trufa_eval(cx, "spin", SPIN, NULL));
    }
    EXPECT(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == TRUFA_TIMEOUT);
}

static atomic_bool is_tracer_blocked, has_forked;

static void block_until_fork(void *data, const trufa_trace *trace) {
    (void)data, (void)trace;
    is_tracer_blocked = true;
    while (!has_forked) {}
}

static void *evaluate_traced(void *context) {
    eval(*(trufa_context *)context, "return 1");
    return NULL;
}

static void fork_during_tracer(trufa_context cx) {
    pthread_t thread;
    int status;
    OK(trufa_set_tracer(block_until_fork, NULL, TRUFA_LEVEL_INFO));
    EXPECT(pthread_create(&thread, NULL, evaluate_traced, &cx) == 0);
    while (!is_tracer_blocked) {}
    pid_t child = fork();
    if (child == 0) _exit(trufa_set_tracer(NULL, NULL, 0));
    has_forked = true;
    EXPECT(pthread_join(thread, NULL) == 0 && waitpid(child, &status, 0) == child && status == 0);
    OK(trufa_set_tracer(NULL, NULL, 0));
}

static void *use_busy_context(void *context) {
    trufa_context cx = *(trufa_context *)context;
    FAILS(trufa_eval(cx, "other", "return 1", NULL), TRUFA_BUSY, "another thread");
    FAILS(trufa_release(cx, trufa_nil()), TRUFA_BUSY, "another thread");
    FAILS(trufa_context_free(cx), TRUFA_BUSY, "another thread");
    return NULL;
}

static trufa_status start_other_thread(trufa_context cx, void *data, const trufa_value *arguments, size_t count) {
    (void)data, (void)arguments, (void)count;
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, use_busy_context, &cx) == 0 && pthread_join(thread, NULL) == 0);
    return trufa_eval(cx, "nested", "return 1", NULL);
}

enum { INCREMENT_COUNT = 2000 };

static void *increment_counter(void *context) {
    for (int done = 0; done < INCREMENT_COUNT;) {
        trufa_status status = trufa_eval(*(trufa_context *)context, "count", "counter = counter + 1", NULL);
        EXPECT(status == TRUFA_OK || status == TRUFA_BUSY);
        done += status == TRUFA_OK;
    }
    return NULL;
}

static void concurrent_threads(trufa_context cx) {
    trufa_value function;
    OK(trufa_new_function(cx, start_other_thread, NULL, NULL, &function));
    set_global(cx, "start_other_thread", function);
    eval(cx, "start_other_thread() counter = 0");

    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, increment_counter, &cx) == 0);
    increment_counter(&cx);
    EXPECT(pthread_join(thread, NULL) == 0);
    double total;
    OK(trufa_to_number(eval(cx, "return counter"), &total));
    EXPECT(total == 2 * INCREMENT_COUNT);
}

static trufa_value load_in(trufa_context cx, trufa_value environment, const char *source) {
    trufa_value function;
    OK(trufa_load_in(cx, environment, "mod.lua", source, strlen(source), &function));
    return function;
}

static void environments(trufa_context cx) {
    trufa_value first, second, result;
    bool is_frozen;
    OK(trufa_new_environment(cx, &first));
    OK(trufa_new_environment(cx, &second));
    OK(trufa_call(cx, load_in(cx, first, "score, math.floor = 3, nil"), NULL, 0, NULL, 0));
    OK(trufa_call(cx, load_in(cx, second, "return score or math.floor(2.5)"), NULL, 0, &result, 1));
    EXPECT(result.as.integer == 2 && member(cx, first, "score").as.integer == 3);
    FAILS(trufa_load_in(cx, trufa_nil(), "mod.lua", "", 0, &result), TRUFA_UNSUPPORTED_TYPE, "table expected");
    FAILS(trufa_load_in(cx, first, NULL, "", 0, &result), TRUFA_INVALID_ARGUMENT, "null");
    FAILS(trufa_new_environment(cx, NULL), TRUFA_INVALID_ARGUMENT, "null");

    OK(trufa_freeze_table(cx, first));
    EXPECT(trufa_is_frozen(cx, first, &is_frozen) == TRUFA_OK && is_frozen);
    EXPECT(trufa_is_frozen(cx, second, &is_frozen) == TRUFA_OK && !is_frozen);
    FAILS(trufa_call(cx, load_in(cx, first, "score = 4"), NULL, 0, NULL, 0), TRUFA_UNSUPPORTED_MESSAGE, "frozen");
    FAILS(trufa_set_member(cx, first, trufa_intern("score"), trufa_nil()), TRUFA_UNSUPPORTED_MESSAGE, "frozen");
    FAILS(trufa_freeze_table(cx, trufa_integer(1)), TRUFA_UNSUPPORTED_TYPE, "table expected");
}

static uint32_t get_status(trufa_context cx, trufa_value coroutine) {
    uint32_t status;
    OK(trufa_get_coroutine_status(cx, coroutine, &status));
    return status;
}

static void coroutines(trufa_context cx) {
    trufa_value coroutine, results[2], argument = trufa_integer(20);
    trufa_value function = eval(cx, "return function(n) return 1 + coroutine.yield(2 * n) end");
    OK(trufa_new_coroutine(cx, function, &coroutine));
    FAILS(trufa_resume_coroutine(cx, coroutine, &argument, 1, NULL, 1), TRUFA_INVALID_ARGUMENT, "null");
    OK(trufa_resume_coroutine(cx, coroutine, &argument, 1, results, 2));
    EXPECT(results[0].as.integer == 40 && results[1].kind == TRUFA_NIL);
    EXPECT(get_status(cx, coroutine) == TRUFA_COROUTINE_SUSPENDED);
    OK(trufa_resume_coroutine(cx, coroutine, &argument, 1, results, 1));
    EXPECT(results[0].as.integer == 21 && get_status(cx, coroutine) == TRUFA_COROUTINE_DEAD);
    FAILS(trufa_resume_coroutine(cx, coroutine, NULL, 0, NULL, 0), TRUFA_RUNTIME, "dead coroutine");

    OK(trufa_new_coroutine(cx, function, &coroutine));
    FAILS(trufa_resume_coroutine(cx, coroutine, NULL, 0, NULL, 0), TRUFA_RUNTIME, "arithmetic on a nil value");
    EXPECT(strstr(trufa_error_traceback(), "test.lua:1: in function <test.lua:1>"));

    OK(trufa_new_coroutine(cx, function, &coroutine));
    OK(trufa_resume_coroutine(cx, coroutine, &argument, 1, NULL, 0));
    OK(trufa_close_coroutine(cx, coroutine));
    EXPECT(get_status(cx, coroutine) == TRUFA_COROUTINE_DEAD);
    EXPECT(get_status(cx, eval(cx, "return coroutine.running()")) == TRUFA_COROUTINE_RUNNING);
    FAILS(trufa_new_coroutine(cx, argument, &coroutine), TRUFA_UNSUPPORTED_TYPE, "function expected");
    FAILS(trufa_close_coroutine(cx, function), TRUFA_UNSUPPORTED_TYPE, "coroutine expected");
    FAILS(trufa_get_coroutine_status(cx, coroutine, NULL), TRUFA_INVALID_ARGUMENT, "null");
}

static atomic_int open_spans, compilations, named_files;

static void tracer(void *data, const trufa_trace *trace) {
    (void)data;
    open_spans += (trace->phase == TRUFA_TRACE_BEGIN) - (trace->phase == TRUFA_TRACE_END);
    compilations += !strcmp(trace->name, "compile");
    for (size_t i = 0; i < trace->field_count; i++) named_files += !strcmp(trace->fields[i].value, "test.lua");
}

static void spans(trufa_context cx) {
    OK(trufa_set_tracer(tracer, NULL, TRUFA_LEVEL_DEBUG));
    eval(cx, "return 1");
    EXPECT(open_spans == 0 && named_files > 0);
    run_hot_loop(cx);
    OK(trufa_set_tracer(NULL, NULL, 0));
    int before = named_files;
    eval(cx, "return 1");
    EXPECT(compilations > 0 && named_files == before);
}

int main(void) {
    void (*tests[])(trufa_context) = {
        spans, bad_handles, messages, structs, callbacks, limits, environments, coroutines, after_fork,
        concurrent_threads, fork_during_tracer,
    };
    size_t count = sizeof tests / sizeof *tests;
    for (size_t i = 0; i < count; i++) {
        trufa_context cx;
        OK(trufa_context_new(NULL, &cx));
        tests[i](cx);
        OK(trufa_context_free(cx));
    }
    printf("Trufa %s\n%zu passed, 0 failed\n", trufa_version(), count);
}
