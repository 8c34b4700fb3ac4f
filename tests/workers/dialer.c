/* Connects to a port on loopback, and says how that went. It is linked statically, as Go programs are. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    address.sin_port = htons(count > 1 ? atoi(arguments[1]) : 0);
    int line = socket(AF_INET, SOCK_STREAM, 0);
    if (line < 0)
        return 2;

    int result = connect(line, (struct sockaddr *)&address, sizeof address);
    if (result < 0)
        perror("dialer");
    close(line);
    return result < 0;
}
