/* The caller takes shares too, so it never waits for a worker that has yet to wake. That makes
 * workers optional: where none starts, or another caller has them, the caller does it all. */
#include "threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { SPINS = 2000 }; /* some tens of microseconds: the cost of sleeping and being woken */

/* A long job is cut finer than its threads, so that a slowed core does not hold up the rest. */
enum { MAX_PIECES = 8, MIN_PIECE_UNITS = 28 };

static struct {
  pthread_mutex_t owner; /* held while a job runs; guards the job and `workers` */
  int64_t workers;
  Task task;
  const Call *call;
  int64_t units, shares, pieces;
  atomic_long next_piece, unclaimed, unfinished, sleepers;
  pthread_mutex_t bedroom;
  pthread_cond_t alarm;
} pool = {
    .owner = PTHREAD_MUTEX_INITIALIZER,
    .bedroom = PTHREAD_MUTEX_INITIALIZER,
    .alarm = PTHREAD_COND_INITIALIZER,
};

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ volatile("isb");
#endif
}

/* A job cannot end while a share is claimed, so its fields are read only after the claim. */
static void take_shares(void) {
  long left = atomic_load(&pool.unclaimed);
  while (left > 0) {
    if (!atomic_compare_exchange_weak(&pool.unclaimed, &left, left - 1)) continue;
    for (int64_t i; (i = atomic_fetch_add(&pool.next_piece, 1)) < pool.pieces;) {
      int64_t begin = pool.units * i / pool.pieces, end = pool.units * (i + 1) / pool.pieces;
      pool.task(pool.call, (Share){pool.shares - left, begin, end});
    }
    atomic_fetch_sub(&pool.unfinished, 1);
    left = atomic_load(&pool.unclaimed);
  }
}

static void await_job(void) {
  for (int spin = 0; spin < SPINS; spin++) {
    if (atomic_load(&pool.unclaimed)) return;
    relax();
  }
  pthread_mutex_lock(&pool.bedroom);
  atomic_fetch_add(&pool.sleepers, 1);
  if (!atomic_load(&pool.unclaimed)) pthread_cond_wait(&pool.alarm, &pool.bedroom);
  atomic_fetch_sub(&pool.sleepers, 1);
  pthread_mutex_unlock(&pool.bedroom);
}

static void *work(void *unused) {
  for (;;) {
    await_job();
    take_shares();
  }
  return unused;
}

static bool start_worker(void) {
#ifndef _WIN32
  sigset_t all, before; /* workers inherit the mask, which leaves signals to the host's threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
#endif
  pthread_t thread;
  bool started = !pthread_create(&thread, NULL, work, NULL);
  if (started) pthread_detach(thread);
#ifndef _WIN32
  pthread_sigmask(SIG_SETMASK, &before, NULL);
#endif
  return started;
}

static void hire(int64_t workers) {
  while (pool.workers < workers && start_worker()) pool.workers++;
}

static void wake(int64_t workers) {
  if (!atomic_load(&pool.sleepers)) return;
  pthread_mutex_lock(&pool.bedroom);
  while (workers--) pthread_cond_signal(&pool.alarm);
  pthread_mutex_unlock(&pool.bedroom);
}

#ifndef _WIN32
/* A forked child has none of the threads that held these locks. */
static void start_afresh(void) {
  pthread_mutex_init(&pool.owner, NULL);
  pthread_mutex_init(&pool.bedroom, NULL);
  pthread_cond_init(&pool.alarm, NULL);
  pool.workers = 0;
  atomic_store(&pool.unclaimed, 0);
  atomic_store(&pool.sleepers, 0);
}

__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(NULL, NULL, start_afresh);
}
#endif

/* Prepare calls this, so that Eval need not start threads. */
TFX_EXPORT void tfx_reserve_threads(int threads) {
  if (pthread_mutex_trylock(&pool.owner)) return;
  hire(threads - 1);
  pthread_mutex_unlock(&pool.owner);
}

void run_shared(Task task, const Call *call, int64_t units, int64_t threads) {
  int64_t shares = min(threads, units);
  if (shares < 1) return;
  if (shares == 1 || pthread_mutex_trylock(&pool.owner)) {
    task(call, (Share){0, 0, units});
    return;
  }
  hire(shares - 1);
  pool.task = task;
  pool.call = call;
  pool.units = units;
  pool.shares = shares;
  pool.pieces = shares * max(1, min(MAX_PIECES, units / shares / MIN_PIECE_UNITS));
  atomic_store(&pool.next_piece, 0);
  atomic_store(&pool.unfinished, shares);
  atomic_store(&pool.unclaimed, shares);
  wake(shares - 1);
  take_shares();
  for (int64_t spin = 0; atomic_load(&pool.unfinished); spin++) {
    if (spin < SPINS) {
      relax();
    } else {
      sched_yield();
    }
  }
  pthread_mutex_unlock(&pool.owner);
}
