/* Reading the time. */
#include "preload.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

/* Each reading takes this long, so that a loop that spins on the clock comes to an end. */
#define READING_TIME 100

/* Another library's constructor may ask for the time before ours has run, so this maps on demand. */
struct shared_clock *shared_clock(void) {
    static struct shared_clock *mapped;
    static bool has_tried;
    if (has_tried)
        return mapped;

    int saved = errno;
    const char *path = getenv("LEASELAB_CLOCK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file >= 0) {
        void *memory = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        mapped = memory == MAP_FAILED ? NULL : memory;
        close(file);
    }
    has_tried = true;
    errno = saved;
    return mapped;
}

static bool counts_from_1970(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
}

/* The clocks of processor time stay real. */
bool is_lab_clock(clockid_t clock) {
    bool is_monotonic = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ||
                        clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME;
    return (is_monotonic || counts_from_1970(clock)) && shared_clock();
}

nanos lab_now(void) {
    nanos now = shared_clock()->now, latest = shared_clock()->latest;
    return now > latest ? now : latest;
}

/* The server shows exactly the lab's time, so that the timestamps in its rows repeat. */
static nanos read_clock(void) {
    struct shared_clock *shared = shared_clock();
    if (shared->is_server)
        return shared->now;

    nanos latest = shared->latest, next;
    do {
        nanos now = shared->now;
        next = now > latest ? now : latest + READING_TIME;
    } while (!atomic_compare_exchange_weak(&shared->latest, &latest, next));
    return next;
}

static nanos origin(clockid_t clock) {
    return counts_from_1970(clock) ? 0 : shared_clock()->monotonic_origin;
}

/* Stays below NEVER, which marks a wait that has no timeout at all. */
static nanos saturating_add(nanos a, nanos b) {
    nanos sum;
    return __builtin_add_overflow(a, b, &sum) || sum == NEVER ? NEVER - 1 : sum;
}

bool is_valid(const struct timespec *span) {
    return span->tv_sec >= 0 && span->tv_nsec >= 0 && span->tv_nsec < SECOND;
}

nanos to_nanos(const struct timespec *span) {
    return span->tv_sec >= NEVER / SECOND ? NEVER : span->tv_sec * SECOND + span->tv_nsec;
}

struct timespec to_timespec(nanos span) {
    return (struct timespec){.tv_sec = span / SECOND, .tv_nsec = span % SECOND};
}

nanos deadline_after(nanos span) { return saturating_add(lab_now(), span); }

nanos deadline_at(clockid_t clock, const struct timespec *time) {
    return saturating_add(to_nanos(time), origin(clock));
}

nanos time_until(nanos deadline) {
    nanos now = lab_now();
    return deadline > now ? deadline - now : 0;
}

EXPORT int clock_gettime(clockid_t clock, struct timespec *time) {
    if (!is_lab_clock(clock))
        return REAL(clock_gettime)(clock, time);

    *time = to_timespec(read_clock() - origin(clock));
    return 0;
}

/* The header's own declaration differs between versions of the C library. */
EXPORT int lab_gettimeofday(struct timeval *time, struct timezone *zone) __asm__("gettimeofday");
int lab_gettimeofday(struct timeval *time, struct timezone *zone) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (time)
        *time = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / MICROSECOND};
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

EXPORT time_t time(time_t *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}

EXPORT int timespec_get(struct timespec *time, int base) {
    return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, time) == 0 ? base : 0;
}
