/* Tells the lab of a socket that leads elsewhere, since an answer on it comes in real time. */
#include "preload.h"

#include <netinet/in.h>
#include <sys/socket.h>

static bool leads_to_lab(const struct sockaddr *address) {
    const struct sockaddr_in *inet = (const struct sockaddr_in *)address;
    const int32_t *ports = shared_clock()->lab_ports;

    return address->sa_family == AF_INET && inet->sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
           (ntohs(inet->sin_port) == ports[0] || ntohs(inet->sin_port) == ports[1]);
}

EXPORT int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length) {
    if (address.__sockaddr__ && address.__sockaddr__->sa_family != AF_UNIX)
        give_up_serving();
    int result = REAL(connect)(socket, address, length);

    if ((result == 0 || errno == EINPROGRESS) && shared_clock() && !leads_to_lab(address.__sockaddr__))
        shared_clock()->has_other_peer = true;
    return result;
}
