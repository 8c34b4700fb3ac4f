/*
 * Lets a program connect only to the lab, to its own processes, and to what --allow names.
 *
 * LEASELAB_ALLOWED lists the permitted addresses, one to a line. LEASELAB_SOCKETS names a file to
 * which the program's processes add "own ADDRESS" for each that they bind, and "refused ADDRESS" for
 * each that they were kept from. An address is HOST:PORT or a socket's path.
 */
#include "preload.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define MAX_ADDRESS (PATH_MAX + 16)
#define MAX_NAMES 64
#define MAX_HOST 256
/* A program that retries for ever must not fill the disk. */
#define MAX_REFUSALS_NOTED 32

const char *allowed_addresses;
static const char *sockets_file;

/* Read at the start, since some programs clear their environment. */
__attribute__((constructor)) static void read_environment(void) {
    const char *allowed = getenv("LEASELAB_ALLOWED"), *file = getenv("LEASELAB_SOCKETS");
    if (allowed && file) {
        allowed_addresses = strdup(allowed);
        sockets_file = strdup(file);
    }
}

/* The latest answers of getaddrinfo, so that a host can be allowed and reported by its name. */
static struct {
    char number[INET6_ADDRSTRLEN], name[MAX_HOST];
} names[MAX_NAMES];
static _Atomic unsigned names_seen;

/* Returns the port, or -1 if it is no internet address. All of loopback is called 127.0.0.1. */
static int host_number(const struct sockaddr *address, char number[INET6_ADDRSTRLEN]) {
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;

    if (address->sa_family == AF_INET)
        inet_ntop(AF_INET, &four->sin_addr, number, INET6_ADDRSTRLEN);
    else if (address->sa_family != AF_INET6)
        return -1;
    else if (IN6_IS_ADDR_V4MAPPED(&six->sin6_addr))
        inet_ntop(AF_INET, &six->sin6_addr.s6_addr[12], number, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, &six->sin6_addr, number, INET6_ADDRSTRLEN);

    if (!strcmp(number, "::1") || !strcmp(number, "::") || !strcmp(number, "0.0.0.0"))
        strcpy(number, "127.0.0.1");
    return ntohs(address->sa_family == AF_INET ? four->sin_port : six->sin6_port);
}

/* Returns false for a kind of socket that leads to no other program. */
static bool describe(const struct sockaddr *address, socklen_t length, bool by_name, char *text) {
    if (address->sa_family == AF_UNIX) {
        const char *path = ((const struct sockaddr_un *)address)->sun_path;
        int size = (int)length - (int)offsetof(struct sockaddr_un, sun_path);
        char given[sizeof(struct sockaddr_un)];
        if (size <= 0)
            return false;

        snprintf(given, sizeof given, "%s%.*s", path[0] ? "" : "@", path[0] ? size : size - 1, path + !path[0]);
        if (by_name || !path[0] || !realpath(given, text))
            strcpy(text, given);
        return true;
    }

    char number[INET6_ADDRSTRLEN];
    int port = host_number(address, number);
    if (port < 0)
        return false;

    const char *host = number;
    for (int index = 0; by_name && index < MAX_NAMES; index++)
        if (!strcmp(names[index].number, number))
            host = names[index].name;
    snprintf(text, MAX_ADDRESS, strchr(host, ':') ? "[%.255s]:%d" : "%.255s:%d", host, port);
    return true;
}

static bool is_listed(const char *text) {
    size_t size = strlen(text);
    for (const char *line = allowed_addresses; *line;) {
        const char *end = strchrnul(line, '\n');
        if ((size_t)(end - line) == size && !strncasecmp(line, text, size))
            return true;
        line = end + (*end != 0);
    }
    return false;
}

static bool is_own(const char *text) {
    FILE *file = fopen(sockets_file, "re");
    char line[MAX_ADDRESS];
    bool found = false;

    while (file && !found && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = 0;
        found = !strncmp(line, "own ", 4) && !strcmp(line + 4, text);
    }
    if (file)
        fclose(file);
    return found;
}

static void note(const char *what, const char *text) {
    int file = open(sockets_file, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file >= 0) {
        dprintf(file, "%s %s\n", what, text);
        close(file);
    }
}

/* Sets errno if it refuses. */
static bool refuses(const struct sockaddr *address, socklen_t length) {
    static _Atomic int refusals;
    char exact[MAX_ADDRESS], named[MAX_ADDRESS];
    if (!allowed_addresses || !sockets_file || !address || !describe(address, length, false, exact))
        return false;

    if (is_listed(exact) || !describe(address, length, true, named) || is_listed(named) || is_own(exact))
        return false;
    /* Libraries try such daemons as uuidd and syslog, and do without them. That is worth no report. */
    if (exact[0] == '/' && access(exact, F_OK) < 0)
        return true;
    if (refusals++ < MAX_REFUSALS_NOTED)
        note("refused", strncmp(exact, "127.0.0.1:", 10) ? named : exact);
    errno = EACCES;
    return true;
}

static bool leads_to_lab(const struct sockaddr *address) {
    char number[INET6_ADDRSTRLEN];
    int port = host_number(address, number);
    const int32_t *ports = shared_clock()->lab_ports;

    return port >= 0 && !strcmp(number, "127.0.0.1") && (port == ports[0] || port == ports[1]);
}

EXPORT int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    if (address.__sockaddr__ && address.__sockaddr__->sa_family != AF_UNIX)
        give_up_serving();
    if (refuses(address.__sockaddr__, length))
        return -1;
    int result = REAL(connect)(socket, address, length);

    /* The lab must know of another peer, since its answers come in real time. */
    if ((result == 0 || errno == EINPROGRESS) && address.__sockaddr__ && shared_clock() &&
        !leads_to_lab(address.__sockaddr__))
        shared_clock()->has_other_peer = true;
    return result;
}

EXPORT ssize_t sendto(int socket, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG address,
                      socklen_t length) {
    return refuses(address.__sockaddr__, length) ? -1 : REAL(sendto)(socket, bytes, size, flags, address, length);
}

EXPORT ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    return refuses(message->msg_name, message->msg_namelen) ? -1 : REAL(sendmsg)(socket, message, flags);
}

EXPORT int sendmmsg(int socket, struct mmsghdr *messages, unsigned count, int flags) {
    for (unsigned index = 0; index < count; index++)
        if (refuses(messages[index].msg_hdr.msg_name, messages[index].msg_hdr.msg_namelen))
            return -1;
    return REAL(sendmmsg)(socket, messages, count, flags);
}

EXPORT int bind(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    int result = REAL(bind)(socket, address, length);
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char text[MAX_ADDRESS];

    if (result == 0 && sockets_file && getsockname(socket, (struct sockaddr *)&bound, &size) == 0 &&
        describe((struct sockaddr *)&bound, size, false, text))
        note("own", text);
    return result;
}

EXPORT int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **answers) {
    int result = REAL(getaddrinfo)(name, service, hints, answers);
    if (result != 0 || !name || !allowed_addresses)
        return result;

    for (const struct addrinfo *answer = *answers; answer; answer = answer->ai_next) {
        char number[INET6_ADDRSTRLEN];
        if (host_number(answer->ai_addr, number) < 0)
            continue;

        unsigned index = 0;
        while (index < MAX_NAMES && strcmp(names[index].number, number))
            index++;
        if (index == MAX_NAMES)
            index = names_seen++ % MAX_NAMES;
        snprintf(names[index].name, MAX_HOST, "%s", name);
        strcpy(names[index].number, number);
    }
    return result;
}
