/* with_loopback PROGRAM [ARGS...]: runs PROGRAM where the loopback interface is up, as Open MPI needs it to be.
 * If the machine's is down, it stays so, and PROGRAM gets a network of its own. */
#define _GNU_SOURCE
#include <err.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static int ask(unsigned long request, struct ifreq *interface) {
    return ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), request, interface);
}

int main(int argc, char **argv) {
    struct ifreq loopback = {.ifr_name = "lo"};
    if (argc < 2) errx(2, "usage: with_loopback PROGRAM [ARGS...]");
    if (ask(SIOCGIFFLAGS, &loopback) == 0 && !(loopback.ifr_flags & IFF_UP)) {
        loopback.ifr_flags |= IFF_UP;
        if (unshare(CLONE_NEWNET) || ask(SIOCSIFFLAGS, &loopback))
            err(1, "MPI needs a loopback interface, but the machine's is down, and a private one cannot be made");
    }
    execv(argv[1], argv + 1);
    err(1, "%s", argv[1]);
}
