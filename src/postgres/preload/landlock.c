/*
 * Go and static programs make their own system calls, so sockets.c never sees them connect. Just
 * before one is started, the kernel is asked to confine it. Landlock knows ports and not hosts, and
 * cannot tell a program's own ports from others, so it is kept for these programs.
 */
#include "preload.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* From the kernel's interface, which older headers lack. The calls have these numbers everywhere. */
enum { CREATE_RULESET = 444, ADD_RULE = 445, RESTRICT_SELF = 446 };
enum { ASK_VERSION = 1, PATH_RULE = 1, PORT_RULE = 2, VERSION_WITH_TCP = 4, VERSION_WITH_UNIX = 9 };
enum { CONNECT_TCP = 1 << 1, MOVE_FILES = 1 << 13, CONNECT_UNIX = 1 << 16 };
#define MAX_SEGMENTS 32

static long landlock_version(void) { return syscall(CREATE_RULESET, NULL, 0, ASK_VERSION); }

/* The lab starts a shell with this variable to learn whether the kernel can confine programs. */
__attribute__((constructor)) static void answer_probe(void) {
    if (getenv("LEASELAB_PROBE_LANDLOCK"))
        _exit(landlock_version() >= VERSION_WITH_TCP ? 0 : 1);
}

static void allow_path(int rules, const char *path, uint64_t access) {
    struct __attribute__((packed)) {
        uint64_t access;
        int32_t file;
    } rule = {access, open(path, O_PATH | O_CLOEXEC)};

    if (rule.file >= 0) {
        syscall(ADD_RULE, rules, PATH_RULE, &rule, 0);
        close(rule.file);
    }
}

/* Confines the calling thread, and all that it starts. It allocates nothing, as it may follow a vfork. */
static void confine(void) {
    long version = landlock_version();
    bool has_unix = version >= VERSION_WITH_UNIX;
    uint64_t handled[2] = {has_unix ? CONNECT_UNIX | MOVE_FILES : 0, CONNECT_TCP};
    int rules = version >= VERSION_WITH_TCP ? (int)syscall(CREATE_RULESET, handled, sizeof handled, 0) : -1;
    if (rules < 0)
        return;

    /* Any rule on files forbids moving them between folders, unless that is allowed. */
    if (has_unix)
        allow_path(rules, "/", MOVE_FILES);
    for (const char *line = allowed_addresses; *line;) {
        const char *end = strchrnul(line, '\n');
        char address[PATH_MAX];
        snprintf(address, sizeof address, "%.*s", (int)(end - line), line);
        const char *colon = strrchr(address, ':');

        if (address[0] == '/' && has_unix) {
            allow_path(rules, address, CONNECT_UNIX);
        } else if (address[0] != '/' && colon) {
            uint64_t rule[2] = {CONNECT_TCP, strtoul(colon + 1, NULL, 10)};
            syscall(ADD_RULE, rules, PORT_RULE, rule, 0);
        }
        line = end + (*end != 0);
    }

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    syscall(RESTRICT_SELF, rules, 0);
    close(rules);
}

static bool has_go_note(int file, const ElfW(Phdr) *segment) {
    ElfW(Nhdr) note;
    char owner[4];

    for (size_t at = 0; at < segment->p_filesz;) {
        off_t offset = (off_t)(segment->p_offset + at);
        if (pread(file, &note, sizeof note, offset) != sizeof note ||
            pread(file, owner, sizeof owner, offset + (off_t)sizeof note) != sizeof owner)
            return false;
        if (!memcmp(owner, "Go\0", 3))
            return true;
        at += sizeof note + ((note.n_namesz + 3UL) & ~3UL) + ((note.n_descsz + 3UL) & ~3UL);
    }
    return false;
}

static bool makes_own_calls(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;

    ElfW(Ehdr) header;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    bool is_elf = read(file, &header, sizeof header) == sizeof header && !memcmp(header.e_ident, ELFMAG, SELFMAG);
    bool is_dynamic = false, is_go = false;
    ssize_t size = is_elf ? pread(file, segments, sizeof segments, (off_t)header.e_phoff) : 0;

    for (ssize_t index = 0; index < size / (ssize_t)sizeof *segments && index < header.e_phnum; index++) {
        is_dynamic |= segments[index].p_type == PT_INTERP;
        is_go |= segments[index].p_type == PT_NOTE && has_go_note(file, &segments[index]);
    }
    close(file);
    return is_elf && (is_go || !is_dynamic);
}

/* Whether this library would not guard the program `name`, which is looked up in PATH if `searches`. */
static bool would_escape(const char *name, bool searches, char *const variables[]) {
    if (!allowed_addresses)
        return false;

    int kept = 0;
    for (char *const *variable = variables; variable && *variable; variable++)
        kept += !strncmp(*variable, "LEASELAB_ALLOWED=", 17) ||
                (!strncmp(*variable, "LD_PRELOAD=", 11) && strstr(*variable, "libleaselab"));

    const char *folders = searches && !strchr(name, '/') ? getenv("PATH") : NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", name);
    while (folders && *folders) {
        const char *end = strchrnul(folders, ':');
        snprintf(path, sizeof path, "%.*s/%s", (int)(end - folders), folders, name);
        folders = access(path, X_OK) == 0 ? NULL : end + (*end != 0);
    }
    return access(path, X_OK) == 0 && (kept < 2 || makes_own_calls(path));
}

EXPORT int execve(const char *path, char *const arguments[], char *const variables[]) {
    if (would_escape(path, false, variables))
        confine();
    return REAL(execve)(path, arguments, variables);
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const variables[]) {
    if (would_escape(name, true, variables))
        confine();
    return REAL(execvpe)(name, arguments, variables);
}

EXPORT int execv(const char *path, char *const arguments[]) { return execve(path, arguments, environ); }

EXPORT int execvp(const char *name, char *const arguments[]) { return execvpe(name, arguments, environ); }

struct spawn {
    __typeof__(posix_spawn) *call;
    pid_t *child;
    const char *name;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *arguments, *const *variables;
    int result;
};

static void *spawn_now(void *argument) {
    struct spawn *it = argument;
    it->result = it->call(it->child, it->name, it->actions, it->attributes, it->arguments, it->variables);
    return NULL;
}

static void *spawn_confined(void *argument) {
    confine();
    return spawn_now(argument);
}

/* A thread cannot shed its confinement, so one is made for the purpose. */
static int spawn(struct spawn it, bool searches) {
    pthread_t thread;
    if (!would_escape(it.name, searches, it.variables))
        spawn_now(&it);
    else if (REAL(pthread_create)(&thread, NULL, spawn_confined, &it) == 0)
        REAL(pthread_join)(thread, NULL);
    return it.result;
}

EXPORT int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return spawn((struct spawn){REAL(posix_spawn), child, path, actions, attributes, arguments, variables, EAGAIN}, false);
}

EXPORT int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]) {
    return spawn((struct spawn){REAL(posix_spawnp), child, name, actions, attributes, arguments, variables, EAGAIN}, true);
}
