/* Threads that help the calling thread with one loop at a time.
 *
 * The loop is cut into ranges, and whoever is free takes the next. The caller takes ranges too, and
 * waits only for those under way, so a helper that a busy machine does not run delays nothing.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "engine.h"

/* Denormal numbers cost a hundred cycles each on many cores, so a run treats them as zero. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_DENORMALS = 0x8040 };
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
static uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
enum { FLUSH_DENORMALS = 0 };
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* A thread looks for work this long before it sleeps, which is about what waking it would take. */
static const double WATCH_SECONDS = 100e-6;

enum { MOST_ROUNDS = 6 }; /* in which every thread gets a range, each half as long as the last */

typedef struct {
  int32_t start, count;
} Range;

/* The context has the running thread's own scratch. */
typedef void Task(const void *job, Range, const Context *);

/* Where threads sleep until another one has news for them. */
typedef struct {
  pthread_cond_t woken;
  atomic_int sleepers;
} Bell;

struct Team {
  pthread_t *helpers;
  int32_t helper_count;
  pthread_mutex_t lock;
  Bell work_posted, work_done;
  atomic_int numbered, disbanded;
  /* The loop under way. A thread reads it only while it holds a range, so it cannot change. */
  Task *task;
  const void *job;
  const Context *context;
  Range *ranges;
  int32_t range_count;
  atomic_int untaken, unfinished;
};

static int has_work(Team *team) { return team->untaken > 0 || team->disbanded; }
static int is_done(Team *team) { return team->unfinished == 0; }

static void wait_until(int (*condition)(Team *), Team *team, Bell *bell) {
  for (const double end = now() + WATCH_SECONDS; now() < end;)
    if (condition(team)) return;
  pthread_mutex_lock(&team->lock);
  bell->sleepers++;
  while (!condition(team)) pthread_cond_wait(&bell->woken, &team->lock);
  bell->sleepers--;
  pthread_mutex_unlock(&team->lock);
}

/* Wakes up to `count` sleepers. */
static void ring(Team *team, Bell *bell, int32_t count) {
  if (!bell->sleepers) return;
  pthread_mutex_lock(&team->lock); /* a thread that has counted itself is then asleep */
  pthread_mutex_unlock(&team->lock);
  if (count >= bell->sleepers)
    pthread_cond_broadcast(&bell->woken);
  else
    while (count--) pthread_cond_signal(&bell->woken);
}

/* The caller is thread 0. */
static void take_ranges(Team *team, int32_t thread) {
  for (int left = team->untaken; left > 0; left = team->untaken) {
    if (!atomic_compare_exchange_weak(&team->untaken, &left, left - 1)) continue;
    Context own = *team->context;
    own.team = NULL;
    own.thread = thread;
    if (thread) own.scratch = own.helper_scratch + (thread - 1) * own.helper_scratch_size;
    team->task(team->job, team->ranges[team->range_count - left], &own);
    if (--team->unfinished == 0) ring(team, &team->work_done, 1);
  }
}

static void *help(void *argument) {
  Team *team = argument;
  const int32_t thread = ++team->numbered;
  set_float_mode(float_mode() | FLUSH_DENORMALS);
  while (!team->disbanded) {
    wait_until(has_work, team, &team->work_posted);
    take_ranges(team, thread);
  }
  return NULL;
}

Team *nnetkit_start_team(int32_t threads) {
  const size_t lists = threads * (sizeof(pthread_t) + MOST_ROUNDS * sizeof(Range));
  Team *team = calloc(1, sizeof(Team) + lists);
  if (!team) return NULL;
  team->helpers = (pthread_t *)(team + 1);
  team->ranges = (Range *)(team->helpers + threads);
  pthread_mutex_init(&team->lock, NULL);
  pthread_cond_init(&team->work_posted.woken, NULL);
  pthread_cond_init(&team->work_done.woken, NULL);
  /* If the system refuses a thread, fewer give the same result. */
  while (team->helper_count < threads - 1 &&
         !pthread_create(&team->helpers[team->helper_count], NULL, help, team))
    team->helper_count++;
  return team;
}

void nnetkit_end_team(Team *team) {
  team->disbanded = 1;
  ring(team, &team->work_posted, team->helper_count);
  for (int32_t n = 0; n < team->helper_count; n++) pthread_join(team->helpers[n], NULL);
  pthread_cond_destroy(&team->work_posted.woken);
  pthread_cond_destroy(&team->work_done.woken);
  pthread_mutex_destroy(&team->lock);
  free(team);
}

/* Long ranges come first, and short ones last, so that all threads finish at about one time. */
static void cut_ranges(Team *team, int64_t size, int64_t unit, int64_t fewest_units) {
  const int64_t threads = team->helper_count + 1, units = (size + unit - 1) / unit;
  team->range_count = 0;
  for (int64_t round = 1, done = 0; done < units; round++) {
    const int64_t left = units - done;
    const int is_last = round == MOST_ROUNDS || left < 2 * threads * fewest_units;
    const int64_t taken = is_last ? left : left / (2 * threads) * threads;
    const int64_t count = taken / fewest_units < threads ? taken / fewest_units : threads;
    for (int64_t n = 0; n < count; n++) {
      const int64_t start = (done + taken * n / count) * unit;
      const int64_t end = (done + taken * (n + 1) / count) * unit;
      team->ranges[team->range_count++] = (Range){start, (end < size ? end : size) - start};
    }
    done += taken;
  }
}

/* Runs the task on ranges that cover 0 to `size`. They start at multiples of `unit`, and are about
 * `shortest` long or longer. */
static void share_out(const Context *context, Task *task, const void *job, int32_t size,
                      int64_t unit, int64_t shortest) {
  Team *team = context->team;
  const int64_t fewest_units = shortest > unit ? (shortest + unit - 1) / unit : 1;
  if (!team || (size + unit - 1) / unit < 2 * fewest_units) {
    task(job, (Range){0, size}, context);
    return;
  }
  team->task = task;
  team->job = job;
  team->context = context;
  cut_ranges(team, size, unit, fewest_units);
  team->unfinished = team->range_count;
  team->untaken = team->range_count;
  ring(team, &team->work_posted, team->range_count - 1);
  take_ranges(team, 0);
  wait_until(is_done, team, &team->work_done);
}
