#include <pthread.h>
#include <string.h>
#include <unistd.h>

typedef struct { long values[5]; } Large;

static void *call_callback(void *callback) {
  Large result;
  memset(&result, 0x55, sizeof result);
#ifdef __x86_64__
  /* The explicit form of the hidden parameter, so that the memory's previous contents are known. */
  if (((Large *(*)(Large *))callback)(&result) != &result) return "wrong address";
#else
  result = ((Large (*)(void))callback)();
#endif
  return memcmp(&result, &(Large){}, sizeof result) ? "not zeros" : "zeros";
}

const char *call_on_new_thread(Large (*callback)(void)) {
  pthread_t thread;
  void *outcome;
  return pthread_create(&thread, 0, call_callback, callback) || pthread_join(thread, &outcome) ? "no thread" : outcome;
}

static void *answer_request(void *argument) {
  volatile int *flag = argument;
  while (*flag != 1) usleep(100);
  usleep(50000);
  *flag = 2;
  return 0;
}

/* Starts a thread that waits for `*flag` to become 1, and sets it to 2 after 50 ms. */
int start_responder(volatile void *flag) {
  pthread_t thread;
  return pthread_create(&thread, 0, answer_request, (void *)flag) || pthread_detach(thread);
}
