/* Publishing a thread's deadline, and being woken at it. */
#include "preload.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Far ahead on every real clock, and still within the range of the kernel's timers. */
static const struct timespec FAR_AHEAD = {.tv_sec = INT64_C(1) << 33};

THREAD_LOCAL struct timer *own_timer;
THREAD_LOCAL nanos own_deadline = NEVER;
THREAD_LOCAL volatile sig_atomic_t has_been_woken;

/*
 * The timeout that the C library is given. A wait on a condition variable does not end for a
 * signal: the library calls the kernel again, with a pointer to this same value. So the handler
 * sets it to zero, and that call times out. This needs no broadcast, which a handler must not make.
 */
THREAD_LOCAL struct timespec timeout;

/* Takes an entry that is free, or whose thread has ended. Returns NULL if there is none. */
struct timer *claim_timer(bool is_alarm) {
    struct shared_clock *shared = shared_clock();
    int32_t thread = is_alarm ? getpid() : (int32_t)REAL(syscall)(SYS_gettid);
    int saved = errno;

    for (int32_t index = 0; index < MAX_TIMERS; index++) {
        struct timer *timer = &shared->timers[index];
        int32_t owner = timer->thread;
        bool is_free = owner == 0 || (kill(owner, 0) < 0 && errno == ESRCH);
        if (!is_free || !atomic_compare_exchange_strong(&timer->thread, &owner, thread))
            continue;

        timer->deadline = NEVER;
        timer->process = getpid();
        timer->interval = 0;
        timer->is_alarm = is_alarm;

        int32_t used = shared->timers_used;
        while (used <= index && !atomic_compare_exchange_weak(&shared->timers_used, &used, index + 1))
            continue;
        errno = saved;
        return timer;
    }

    shared->has_real_timer = true;
    errno = saved;
    return NULL;
}

bool is_due(void) { return own_deadline <= lab_now(); }

static void on_wake_signal(int signal) {
    (void)signal;
    int saved = errno;
    has_been_woken = true;
    if (is_due())
        timeout = (struct timespec){0};
    fire_timerfds();
    errno = saved;
}

/* Runtimes reset signals when they start and after a fork, so this is checked before every wait. */
void expect_wake_signal(void) {
    struct sigaction current;
    sigaction(WAKE_SIGNAL, NULL, &current);
    if (current.sa_handler == on_wake_signal)
        return;

    struct sigaction ours = {.sa_handler = on_wake_signal, .sa_flags = SA_RESTART | SA_ONSTACK};
    sigaction(WAKE_SIGNAL, &ours, NULL);
}

/* Returns whether the signal was blocked before. */
static bool mask_wake_signal(int how) {
    sigset_t wake, before;
    sigemptyset(&wake);
    sigaddset(&wake, WAKE_SIGNAL);
    pthread_sigmask(how, &wake, &before);
    return sigismember(&before, WAKE_SIGNAL);
}

static void publish(nanos deadline) {
    own_deadline = deadline;
    timeout = is_due() ? (struct timespec){0} : FAR_AHEAD;
    if (!own_timer && deadline != NEVER)
        own_timer = claim_timer(false);
    if (own_timer)
        own_timer->deadline = deadline;
}

/*
 * A signal that comes just before the thread sleeps is lost. That is harmless, since the lab
 * repeats it for as long as it sees a deadline that has passed.
 */
struct wait begin_wait(nanos deadline) {
    struct wait wait = {.deadline = deadline, .outer_deadline = own_deadline};
    expect_wake_signal();
    wait.was_blocked = mask_wake_signal(SIG_UNBLOCK);
    has_been_woken = false;
    publish(deadline);
    return wait;
}

/* A signal handler may have begun this wait inside another, whose deadline then holds again. */
void end_wait(const struct wait *wait) {
    int saved = errno;
    publish(wait->outer_deadline > lab_now() ? wait->outer_deadline : NEVER);
    if (wait->was_blocked)
        mask_wake_signal(SIG_BLOCK);
    errno = saved;
}

/* Zero once the deadline has come, and far ahead until then. It serves as a time and as a span. */
const struct timespec *real_timeout(void) {
    if (is_due())
        timeout = (struct timespec){0};
    return &timeout;
}

/* Whether a call failed only because the lab signalled, which the program must not see. */
bool was_woken(int error) {
    bool was = error == EINTR && has_been_woken;
    has_been_woken = false;
    return was;
}

/* The entry also tells the lab of a process that has left its process group. */
static void announce_process(void) {
    own_deadline = NEVER;
    own_timer = claim_timer(false);
    forget_kernel_timers();
}

void withdraw_process(void) {
    if (own_timer)
        own_timer->thread = 0;
    own_timer = NULL;
}

__attribute__((constructor)) static void start(void) {
    struct shared_clock *shared = shared_clock();
    if (!shared)
        return;

    /* These belonged to the program that this process ran before exec. */
    for (int32_t index = 0; index < shared->timers_used; index++) {
        struct timer *timer = &shared->timers[index];
        if (timer->process == getpid() && timer != own_timer) {
            timer->deadline = NEVER;
            timer->thread = 0;
        }
    }
    announce_process();
    pthread_atfork(NULL, NULL, announce_process);
}
