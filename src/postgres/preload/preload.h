/*
 * A library that the lab preloads into the user's programs and into the private server, so that
 * their clocks and timers follow the lab's clock.
 *
 * The clock is a number in a file that the lab writes and every process maps. A thread that waits
 * with a timeout publishes its deadline in the same file, and then waits with no real timeout. The
 * lab moves the clock to a deadline and sends that thread WAKE_SIGNAL. Without LEASELAB_CLOCK in
 * the environment, time passes as usual.
 *
 * The library also keeps programs from the network: see sockets.c and landlock.c.
 */
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
/* The default model allocates on first use, which a signal handler must not do. */
#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))

/* The C library's function of this name. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        real ? real : (real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name));                        \
    })

/* Linux never sends it, and no runtime uses it. SIGURG is taken by PostgreSQL and by Go. */
#define WAKE_SIGNAL SIGSTKFLT

typedef int64_t nanos;
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

/* The layout of these two is repeated in shared_clock.rs. */
struct timer {
    _Atomic int32_t thread; /* Whom the lab signals. Zero if the entry is free. */
    int32_t process;
    _Atomic nanos deadline;
    nanos interval;
    int32_t is_alarm; /* The lab sends SIGALRM, and moves the deadline on by itself. */
    int32_t unused;
};

#define MAX_TIMERS 2048

struct shared_clock {
    _Atomic nanos now;      /* Since 1970. Only the lab writes it. */
    _Atomic nanos latest;   /* The latest time that any process has read. */
    nanos monotonic_origin; /* The time at which CLOCK_MONOTONIC read zero. */
    int32_t is_server;
    _Atomic int32_t timers_used;
    _Atomic int32_t has_real_timer; /* Some timer was left to the kernel. */
    _Atomic int32_t has_other_peer; /* Some socket leads elsewhere than to the lab. */
    int32_t lab_ports[2];
    int32_t forks_for; /* The lab's process id, if it wants a fork server. */
    int32_t forks_at;  /* At which call it is to begin; zero to find that out. */
    int32_t could_fork_at;
    int32_t unused;
    struct timer timers[MAX_TIMERS];
};

/* clock.c */
struct shared_clock *shared_clock(void);
bool is_lab_clock(clockid_t clock);
nanos lab_now(void);
nanos to_nanos(const struct timespec *span);
struct timespec to_timespec(nanos span);
nanos deadline_after(nanos span);
nanos deadline_at(clockid_t clock, const struct timespec *time);
nanos time_until(nanos deadline);
bool is_valid(const struct timespec *span);

/* deadlines.c */
struct wait {
    nanos deadline;
    nanos outer_deadline;
    bool was_blocked;
};
struct timer *claim_timer(bool is_alarm);
void expect_wake_signal(void);
struct wait begin_wait(nanos deadline);
void end_wait(const struct wait *wait);
const struct timespec *real_timeout(void);
bool is_due(void);
bool was_woken(int error);

void withdraw_process(void);

/* fork_server.c */
void give_up_serving(void);

/* kernel_timers.c */
void fire_timerfds(void);
void forget_kernel_timers(void);

/* sockets.c */
extern const char *allowed_addresses; /* Null outside a program of the lab's. */
